/* The one body of the primitives. Each file in ../isa sets a precision and a vector size,
 * and includes this. */
#include <math.h>
#include <string.h>

#include "../primitives.h"
#include "../targets.h"

/* DJ_EMULATE keeps each set's vector size but not its instructions, so that a machine
 * without AVX-512 can test that path's logic. */
#if defined(DJ_FEATURES) && !defined(DJ_EMULATE)
DJ_BEGIN_TARGET(DJ_FEATURES)
#endif

#include "vector.h"
#include "wide_rows.h"

#include "elementary.h"
#include "lbfgs.h"
#include "gaussian.h"
#include "softmax.h"
#include "sparse.h"
#include "table.h"

#include "dual_cd.h"
#include "multinomial.h"
#if DJ_REAL_BITS == 64
#include "hmm.h"
#include "profile_hmm.h"
#else
#include "hinge.h"
#endif

#if defined(DJ_FEATURES) && !defined(DJ_EMULATE)
DJ_END_TARGET
#endif

const dj_primitives DJ_TABLE = {
    .sparse_product = sparse_product,
    .sparse_transposed_product = sparse_transposed_product,
    .add_float_rows = add_float_rows,
    .exp = array_exp,
    .log = array_log,
    .logsumexp = logsumexp,
    .residuals = residuals,
    .column_sums = column_sums,
    .add_to_rows = add_to_rows,
    .row_sums = row_sums,
    .table_partition = table_partition,
    .table_gradient = table_gradient,
    .lbfgs_step = lbfgs_step,
    .lbfgs_update = lbfgs_update,
    .dual_cd_epoch = dual_cd_epoch,
    .multinomial_newton_step = multinomial_newton_step,
    .multinomial_normalize = multinomial_normalize,
    .gaussian_features = gaussian_features,
    .lanes = sizeof(vec) / sizeof(real),
    .dense_product = dense_product,
    .dense_transposed_product = dense_transposed_product,
    .responsibilities = responsibilities,
#if DJ_REAL_BITS == 64
    .hmm_forward = hmm_forward,
    .hmm_backward = hmm_backward,
    .profile_forward = profile_forward,
    .profile_backward = profile_backward,
#else
    .hinge_epoch = hinge_epoch,
#endif
};

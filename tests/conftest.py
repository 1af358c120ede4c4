import pytest

from djcore import JointDensityClassifier, LogLinearClassifier
from djcore._kernels import dispatch
from djcore._kernels.threads import ThreadPool

MAKERS = {
    "multinomial": lambda **settings: JointDensityClassifier(**settings),
    "bernoulli": lambda **settings: JointDensityClassifier("bernoulli", **settings),
    "mixture": lambda **settings: JointDensityClassifier(
        n_components=2, random_state=0, **settings
    ),
    "loglinear": lambda **settings: LogLinearClassifier(**settings),
}


@pytest.fixture(params=MAKERS)
def make(request):
    """Each kind of classifier in turn."""
    return MAKERS[request.param]


@pytest.fixture
def pool():
    with ThreadPool(2):
        yield pool


@pytest.fixture(params=dispatch.NAMES)
def isa(request):
    if request.param not in dispatch.available():
        pytest.skip(f"this processor has no {request.param}")
    before = dispatch.current()
    dispatch.cap(request.param)
    yield request.param
    dispatch.cap(before)

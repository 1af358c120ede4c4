"""Money, percentages, units, times and dates: each is written from known values and read back."""

import datetime
import io

import numpy as np
import pandas as pd
import pytest

from djcore.io import DataError, DataWarning, read

from ..files import delimited, json_lines

pytestmark = pytest.mark.filterwarnings("error::djcore.io.DataWarning")
_rng = np.random.default_rng(0)
AMOUNTS = (np.exp(_rng.uniform(0, 15, 30)) * np.where(np.arange(30) % 7, 1, -1)).round(2)
MOMENTS = [
    datetime.datetime(2019, 1, 1) + datetime.timedelta(minutes=int(minutes))
    for minutes in _rng.integers(0, 2_000_000, 30)
]


def table(cells, delimiter=","):
    n = len(cells)
    columns = {"shade": np.resize(["red", "red", "blue"], n), "x": cells}
    content = delimited(columns | {"label": np.resize(["no", "yes"], n)}, delimiter=delimiter)
    return io.BytesIO(content.encode())


def column(cells, delimiter=",", **options):
    return read(table(cells, delimiter), **options).X.x


def written(value, form, marks):
    """`form` has # for the digits, and after a bar the form of negative numbers."""
    positive, _, negative = form.partition("|")
    digits = f"{abs(value):,.2f}".translate({44: marks[:-1], 46: marks[-1]})
    return (positive if value >= 0 else negative or "-" + positive).replace("#", digits)


MONEY = [
    *(
        (form, ",.")
        for form in ("$#", "$# ", "$ #|$ -#", "$#|($#)", " $# | $(#)", "£#", "¥#", "₹#")
    ),
    *((form, ",.") for form in ("USD #|USD -#", "# USD", "#USD", "US$#", "A$#", "HK$#", "C$ #")),
    *(
        (form, ",.")
        for form in ("Rs. #", "Rs.#", "RM#", "₩#", "₦#", "₱#", "฿#", "#円", "#元", "￥#")
    ),
    *((form, ",.") for form in ("$#|$#-", "$#|\u2212$#", "AED #", "KSh #", "S/ #", "S/. #", "R #")),
    *((form, ",.") for form in ("# dollars", "$# USD", "CA$#", "MX$#", "#|(#)", "#|#-", "₪#")),
    *((form, ".,") for form in ("# €", "#€", "€ #|€ -#", "#\xa0€", "EUR #", "# EUR", "R$ #")),
    *((form, ".,") for form in ("# kr.", "kr. #", "Rp #", "Rp#", "₺#", "# TL", "# ₫", "# lei")),
    *((form, "\xa0,") for form in ("# €", "# zł", "# Kč", "# ₽", "# руб.", "# kr", "# Ft", "# $")),
    *((form, "\u202f,") for form in ("#\xa0€", "# грн", "# лв.", "# $ CA", "# F CFA")),
    *((form, marks) for form in ("CHF #|CHF-#", "Fr. #") for marks in ("'.", "\u2019.")),
]
UNITS = [
    *((form, ".") for form in ("#%", "# %", "+#%|-#%", "#％", "#‰", "# kg", "#kg", "# lbs", "#cm")),
    *((form, ".") for form in ("# km/h", "# m²", "# m2", "#°C", "# °F", "#°", "# sq ft", "#x")),
    *(
        (form, ".")
        for form in ("# µg/m³", "# mg/dL", '#"', "# l/100km", "# years", "# кг", "#公斤")
    ),
    *((form, ",") for form in ("#%", "#\xa0%", "%#", "# kg", "# kWh", "# €/m²")),
    *((form, ".") for form in ("#  kg", "# cm-1", "# m s-1")),
]


@pytest.mark.parametrize("delimiter", ",;\t")
def test_money_and_units(delimiter):
    for form, marks in MONEY + UNITS:
        cells = [written(value, form, marks) for value in AMOUNTS]
        data = read(table([*cells, "", "N/A"], delimiter))
        np.testing.assert_array_equal(data.X.x, [*AMOUNTS, np.nan, np.nan], form)
        assert column(cells[4:5], delimiter, like=data.schema).tolist() == [AMOUNTS[4]], form


@pytest.mark.parametrize(
    "cells",
    [
        {"$5": 5, "$10": 10},
        {"$1,200": 1200, "$950": 950, "$12,000": 12000},
        {"1.200 €": 1200, "950 €": 950, "12.000 €": 12000},
        {"1,799 €": 1.799, "1,65 €": 1.65},
        {"₹1,23,456": 123456, "₹999": 999, "₹12,34,567": 1234567},
        {" $-   ": 0, " $4.50 ": 4.5, " $(1.25)": -1.25},
        {"12,- €": 12, "7,50 €": 7.5},
        {"0": 0, "$4.99": 4.99, "$0.99": 0.99},
        {"$.99": 0.99, "$1.50": 1.5},
        {"10%": 10, "20%": 20},
        {"1 year": 1, "2 years": 2, "10 years": 10},
        {"5 kg": 5, "10 KG": 10, "20kg": 20, "25 kgs": 25},
        {"1e-3 mol": 0.001, "2.5 mol": 2.5},
    ],
    ids=lambda cells: ascii(next(iter(cells))),
)
def test_a_few_values_that_repeat(cells):
    assert column(list(cells) * 9).tolist() == list(cells.values()) * 9


def test_amounts_in_json():
    content = json_lines({"x": ["$1,200.50", 7, None], "z": [1, 5, 2], "label": list("aba")})
    np.testing.assert_array_equal(read(io.BytesIO(content.encode())).X.x, [1200.5, 7, np.nan])


@pytest.mark.parametrize("forms", [("# kg", "# lb"), ("#kg", "#g"), ("$#", "€#"), ("# m", "# ms")])
@pytest.mark.parametrize("period", [2, 29])
def test_mixed_units_are_refused(forms, period):
    cells = [written(abs(v), forms[k % period == 1], ".") for k, v in enumerate(AMOUNTS)]
    with pytest.raises(DataError, match=r"line [23]: .* is no amount in .* --categories 'x'"):
        column(cells)


def test_prediction_takes_a_bare_number_and_refuses_another_unit():
    like = read(table([f"{k}.5 kg" for k in range(20)])).schema
    assert column(["4", "2.5 kg"], like=like).tolist() == [4, 2.5]
    with pytest.raises(DataError, match="line 2: '4 lb' is no amount in 'kg'"):
        column(["4 lb"], like=like)


@pytest.mark.parametrize(
    "values",
    [
        ["3G", "4G", "5G"],
        ["1st", "2nd", "3rd"],
        ["12A", "14C", "3F", "21A"],
        ["18-24", "25-34", "65+"],
        ["1.2.3", "1.10.0", "2.0.1"],
        ["Q1", "Q2", "Q3"],
        ["R1", "R2", "R12"],
        ["4:3", "16:9"],
        ["<5%", "5-10%", ">10%"],
        ["$", "$$", "$$$"],
        ["May", "June"],
        ["DEC-10", "DEC-11", "MAR-12"],
    ],
    ids=lambda values: values[0],
)
def test_names_with_digits_stay_categories(values):
    assert column(values * 9).tolist() == values * 9


def test_a_unit_in_the_label_is_part_of_its_name():
    content = delimited({"x": AMOUNTS, "label": ["$5", "10%", "21:30"] * 10})
    assert read(io.BytesIO(content.encode())).y.tolist() == ["$5", "10%", "21:30"] * 10


def formatted(moment, form):
    """A dash drops the leading zero, on any platform."""
    for code in "dmHI":
        form = form.replace(f"%-{code}", str(int(moment.strftime(f"%{code}"))))
    return moment.strftime(form)


@pytest.mark.parametrize(
    "form",
    [
        *("%H:%M", "%-H:%M", "%H:%M:00", "%H:%M:00.000", "%-I:%M %p", "%I:%M%p", "%-I:%M:00 %p"),
        *("%-Hh%M", "%H:%M Uhr", "%H:%M h", "%-I.%M %p", "%H:%M:00Z", "%-H時%M分", "%-H h %M"),
        *("%H:%M UTC", "%-I:%M %p EST", "%H:%M+01:00", "%-Hh %Mm", "%-H hrs %M min"),
    ],
)
def test_times_of_day(form):
    for moments in (MOMENTS, MOMENTS[:3] * 9):
        cells = [formatted(moment, form) for moment in moments]
        hours = [moment.hour + moment.minute / 60 for moment in moments]
        np.testing.assert_allclose(column(cells), hours)
        np.testing.assert_allclose(column([cell.lower() for cell in cells]), hours)


def test_durations():
    np.testing.assert_allclose(
        column(["59:30", "1:02:00", "7:30"] * 9)[:3], np.r_[59.5, 62, 7.5] / 60
    )
    np.testing.assert_allclose(column(["100:30:00", "0:00:36"] * 9)[:2], [100.5, 0.01])


DATES = [
    *("%d/%m/%Y", "%m/%d/%Y", "%-m/%-d/%y", "%d.%m.%Y", "%d.%m.%y", "%d-%m-%Y", "%-d. %-m. %Y"),
    *("%Y/%-m/%-d", "%Y.%m.%d", "%Y. %m. %d.", "%Y年%-m月%-d日", "%Y년 %-m월 %-d일", "%d.%m.%Y."),
    *("%d-%b-%y", "%d-%b-%Y", "%d%b%Y", "%-d %B %Y", "%B %-d, %Y", "%b %-d %Y", "%b. %-d, %Y"),
    *("%A, %B %-d, %Y", "%a %d/%m/%Y", "%Y-%b-%d", "%b-%d-%Y", "%d/%b/%y", "%-d %b, %Y"),
    *("%-m/%-d/%Y %-H:%M", "%m/%d/%Y %I:%M:00 %p", "%d/%b/%y %-I:%M %p", "%d.%m.%Y, %H:%M"),
    *("%d/%b/%Y:%H:%M:00 +0000", "%a, %d %b %Y %H:%M:00 GMT", "%a %b %d %H:%M:00 +0000 %Y"),
    *("%B %-d, %Y at %-I:%M%p", "%Y-%m-%d %I:%M %p", "%Y-%m-%d %H:%M:00 UTC", "%d%b%Y:%H:%M:00"),
    *("%d-%b-%y %I.%M.00.000000 %p", "%d.%m.%Y %H.%M", "%Y%m%dT%H%M00Z", "%d/%m/%Y %Hh%M"),
    *("%H:%M %d/%m/%Y", "%Y:%m:%d %H:%M:00", "%d.%m.%Y %H:%M Uhr", "%d\xa0%b\xa0%Y"),
    *("%-d %b '%y", "%b %-d, '%y"),
]


@pytest.mark.parametrize("form", DATES)
def test_dates(form):
    for moments in (MOMENTS, MOMENTS[:6] * 4):
        cells = [formatted(moment, form) for moment in moments]
        expected = pd.DatetimeIndex(moments).floor("min" if "%M" in form else "D").tolist()
        data = read(table([*cells, ""]))
        assert data.X.x.tolist() == [*expected, pd.NaT]
    assert column([cell.upper() for cell in cells], like=data.schema).tolist() == expected


MONTHS = {
    "de": (
        "{}. {} {}",
        "Januar Februar März April Mai Juni Juli August September Oktober November Dezember",
    ),
    "fr": ("{} {} {}", "janv. févr. mars avr. mai juin juil. août sept. oct. nov. déc."),
    "es": (
        "{} de {} de {}",
        "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre",
    ),
    "it": ("{}-{}-{}", "gen feb mar apr mag giu lug ago set ott nov dic"),
    "pt": ("{}/{}/{}", "jan fev mar abr mai jun jul ago set out nov dez"),
    "nl": ("{} {} {}", "jan feb mrt apr mei jun jul aug sep okt nov dec"),
    "sv": (
        "{} {} {}",
        "januari februari mars april maj juni juli augusti september oktober november december",
    ),
    "pl": (
        "{} {} {}",
        "stycznia lutego marca kwietnia maja czerwca lipca sierpnia września października "
        "listopada grudnia",
    ),
    "ru": (
        "{} {} {} г.",
        "января февраля марта апреля мая июня июля августа сентября октября ноября декабря",
    ),
    "tr": (
        "{} {} {}",
        "Ocak Şubat Mart Nisan Mayıs Haziran Temmuz Ağustos Eylül Ekim Kasım Aralık",
    ),
}


@pytest.mark.parametrize(("form", "names"), MONTHS.values(), ids=MONTHS)
def test_months_in_other_languages(form, names):
    cells = [form.format(k + 3, name, 2021) for k, name in enumerate(names.split())]
    assert column(cells).tolist() == [pd.Timestamp(2021, k + 1, k + 3) for k in range(12)]


def test_ordinals_and_months_alone():
    days = column(["March 1st, 2021", "22nd of June 2021", "1er mars 2021"] * 3)[:3]
    assert days.dt.strftime("%m-%d").tolist() == ["03-01", "06-22", "03-01"]
    for form in ("%b %Y", "%B %Y", "%b-%Y", "%Y-%m", "%m/%Y", "%b-%y", "%b '%y"):
        months = column([moment.strftime(form) for moment in MOMENTS])
        assert months.tolist() == [pd.Timestamp(m.year, m.month, 1) for m in MOMENTS]


def test_the_order_of_day_and_month():
    unclear = [f"{k % 12 + 1:02}/{k % 5 + 1:02}/2023" for k in range(24)]
    with pytest.raises(DataError, match=r"line 2: .*Pass --date-order dmy or --date-order mdy"):
        column(unclear)
    for order, shown, month in [("dmy", "25/01/2023", 2), ("mdy", "01/25/2023", 9)]:
        for like in (read(table(unclear), date_order=order), read(table([*unclear, shown]))):
            assert column(["09/02/2024"], like=like.schema)[0].month == month
    with pytest.raises(DataError, match=r"'25/01/2023' is no date in the order mdy.*--date-order"):
        column(["25/01/2023"], like=like.schema)
    with pytest.raises(DataError, match="is no date in the order"):
        column([*unclear, "25/01/2023", "01/25/2023"])


def test_a_model_of_iso_dates_takes_others_if_they_show_their_order():
    like = read(table([moment.isoformat() for moment in MOMENTS])).schema
    assert column(["25.01.2023", "01.02.2023"], like=like).dt.month.tolist() == [1, 2]
    with pytest.raises(DataError, match="--date-order"):
        column(["01.02.2023"], like=like)


def test_two_digit_years_are_as_strptime_reads_them():
    with pytest.warns(DataWarning, match="is taken to be in 2068"):
        cells = ["13-Apr-68", "14-Apr-69", "15-Apr-00"] * 3
        assert column(cells).tolist() == [datetime.datetime.strptime(c, "%d-%b-%y") for c in cells]


def test_a_fraction_among_percentages_gets_a_warning():
    like = read(table([f"{k}%" for k in range(20)])).schema
    with pytest.warns(DataWarning, match="0.5 with no % is taken as 0.5%"):
        column(["0.5"], like=like)


@pytest.mark.parametrize(
    "language",
    ["de", "fr", "es", "it", "pt", "nl", "sv", "cs", "ru", "tr", "fi", "hu", "ja", "ko", "zh"],
)
def test_long_dates_with_their_weekday(language):
    from babel.dates import format_date

    cells = [format_date(moment, "full", language) for moment in MOMENTS]
    assert column(cells).dt.date.tolist() == [moment.date() for moment in MOMENTS]


@pytest.mark.parametrize(
    ("clock", "halves"),
    [
        ("%I:%M {}", ("a. m.", "p. m.")),
        ("%-I:%M:00\xa0{}", ("a.\xa0m.", "p.\xa0m.")),
        ("%-I:%M:00 {}", ("π.μ.", "μ.μ.")),
        ("{}%I:%M:00", ("上午", "下午")),
        ("{} %-I:%M", ("오전", "오후")),
        ("{} %-I:%M", ("AM", "PM")),
        ("{}%-I時%-M分", ("午前", "午後")),
    ],
    ids=ascii,
)
def test_twelve_hour_clocks_in_other_languages(clock, halves):
    clocks = [formatted(moment, clock.format(halves[moment.hour > 11])) for moment in MOMENTS]
    np.testing.assert_allclose(column(clocks), [m.hour + m.minute / 60 for m in MOMENTS])
    for day in ("%Y/%m/%d ", "%d/%m/%Y "):
        cells = [formatted(m, day) + text for m, text in zip(MOMENTS, clocks, strict=True)]
        assert column(cells).tolist() == MOMENTS


@pytest.mark.parametrize(
    "form",
    [
        "%a %b %d %Y %H:%M:00 GMT+0000 (Coordinated Universal Time)",
        *("%Y-%m-%d-%H.%M.00", "%Y%m%d %H:%M", "%Y/%m/%d (%a) %H:%M", "%d.%m.%Y kl. %H:%M"),
    ],
)
def test_timestamps_of_programs(form):
    assert column([formatted(moment, form) for moment in MOMENTS]).tolist() == MOMENTS


def test_durations_of_programs():
    hours = {"1 days 02:30:00": 26.5, "2 days, 0:30:00": 48.5, "PT1H30M": 1.5, "PT36S": 0.01}
    np.testing.assert_allclose(column(list(hours) * 6), list(hours.values()) * 6)


def test_a_dash_for_a_minus():
    np.testing.assert_array_equal(
        column([written(value, "$#|\u2013$#", ",.") for value in AMOUNTS]), AMOUNTS
    )


def test_codes_that_start_like_a_date():
    codes = [f"2024-INV-{k}" for k in range(12)] * 3
    assert column(codes).tolist() == codes


def test_a_year_of_birth_in_two_digits():
    with pytest.warns(DataWarning, match="'14-Mar-55' is taken to be in 2055"):
        column([f"14-Mar-{year}" for year in range(55, 90)])

from ekshealth.report.terminal import Page


def lines_of(*texts):
    page = Page(40)
    page.field("Evidence", *texts)
    return str(page).splitlines()


def test_a_long_word_keeps_its_bullet_and_is_never_split():
    assert lines_of("x" * 50 + " fails", "short") == [
        "  Evidence  - " + "x" * 50,
        "              fails",
        "            - short",
    ]


def test_a_word_leaves_its_column_only_if_it_then_fits():
    assert lines_of("see " + "x" * 35)[1] == "     " + "x" * 35
    assert lines_of("see " + "x" * 45)[1] == " " * 12 + "x" * 45

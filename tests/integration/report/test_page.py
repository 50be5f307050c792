"""The review page in Chromium. The tests are in one module, so that they share one browser process."""

import itertools
import json
import re

import pyarrow as pa
import pytest
from decisions import list_paths
from playwright.sync_api import expect
from review_page import (
    CATALOG_ROWS,
    DESCRIPTION_BY_ID,
    MATCHES,
    SUGGESTIONS,
    ReviewPage,
    build_suggestions,
    build_taxonomy,
)

import taxograft
from taxograft.jobs.report import page_data
from taxograft.taxonomy.formats.loader import load_taxonomy

# Display


def test_page_shows_summary_and_position_trees(review):
    review.open_report()
    assert "New concepts 6 Rows in rejects.csv 2 Concepts in the taxonomy 8" in review.get_text("#summary")
    assert review.get_text("#metrics dl") == "Top suggestion is correct 60% by text similarity alone 25%"
    assert "Sweet, and soft id pear synonyms Nashi, Pyrus owner Dana" in review.get_text("#detail")
    assert review.get_all_texts(".option .numeric") == ["96%", "3%", "1%"]
    assert review.get_all_texts(".parent") == ["Fruit", "Food", "Top level"]
    assert review.get_text(".option:first-child .tree") == "Food Fruit Pears Apples"
    assert review.get_all_texts(".option:nth-child(2) .query + ul .child") == ["Fruit"]
    assert review.get_all_texts("[id$=truncated], #no-plot, #metrics .notice, .corpus") == []
    review.press_keys("j ArrowDown j j k")
    assert review.get_selected_name() == "Apple"
    review.press_keys("? r")
    assert "Pick any other position" in review.get_text("#help")
    assert review.get_text("#decided") == "0 of 6 decided"


def test_suggestions_show_nearest_concepts_shared_words_and_one_parent_confidence(review):
    positions = [
        ("007", None, 0.5, 0.78),
        ("007", "lime", 0.2, 0.88),
        ("dairy", None, 0.1),
        ("tools", None, 0.1),
    ]
    suggestions = build_suggestions(
        "q",
        "Lime and apple jam",
        *positions,
        query_description="With schmand",
        nearest_ids=["lime", "cream", "apple"],
        supporting_path="<b>Fruit</b> such as jam",
    )
    review.open_report([suggestions], expected_note="Measured on another release.")
    assert "nearest Limes, Crème fraîche, Apples" in review.get_text(".metadata")
    explanations = review.get_all_texts(".explanation")
    assert explanations[:2] == ["Nearest concepts here: Limes (#1), Apples (#3)", "Shared words: lime, apple"]
    assert explanations[4:] == [
        "Nearest concepts here: Crème fraîche (#2)",
        "Shared words: schmand",
        "Nearest concepts here: none",
        "Shared words: none",
    ]
    assert re.findall(r"in the parent: (\d+)", review.get_text("#detail")) == ["78", "78"]
    assert review.get_all_texts(".corpus q")[0] == "<b>Fruit</b> such as jam"
    assert review.get_text("#metrics .notice") == "Measured on another release."


def test_move_shows_old_parent(review):
    positions = [("food", "lemon", 0.5), ("007", "lemon", 0.2), (None, "tools", 0.1)]
    review.open_report([build_suggestions("q", "Citrus", *positions)])
    assert review.get_all_texts(".move") == [
        "moves from Fruit",
        "moves from Fruit",
        "moves from the top level",
    ]

    # With several parents allowed, `apply` replaces only the edge from the position's own parent.
    graph = build_taxonomy([*CATALOG_ROWS, ("curd", "Lemon curd", ["lemon", "dairy"])])
    review.open_report(
        [build_suggestions("q", "Spreads", ("dairy", "curd", 0.5), ("food", "curd", 0.2))], graph
    )
    assert review.get_all_texts(".move") == ["moves from Dairy", "also stays under Lemons, Dairy"]


def test_duplicate_shows_both_descriptions_and_offers_merge_first(review):
    review.open_report(SUGGESTIONS[3:])
    assert review.get_all_texts(".option h3") == ["Possible duplicate", "Suggestion 1"]
    assert review.get_text(".comparison") == (
        f"New Apple A pome Existing: Food > Fruit > Apples (id apple) Apples {DESCRIPTION_BY_ID['apple']}"
    )
    review.press_keys("a")
    review.pick_concept("lemons", opening_key="m")
    assert review.export_decisions() == ["pomme merge apple", "sour merge lemon"]
    review.press_keys("Home 1")
    assert review.export_decisions()[0] == "pomme accept 007"


def test_user_text_stays_text(review):
    formulas = ["=1+1", "+1", "-1", "@SUM(1)", "\tx", "\rx", "'quoted"]
    markup = [
        "<script>throw 1</script>",
        "</script><!--<script>",
        "<img src=x>",
        '{{ 1 }} "a",\nb',
        "__proto__",
    ]
    names = formulas + markup
    taxonomy = build_taxonomy([("top", "=top", []), *((name, name, ["top"]) for name in names)])
    suggestions = [
        build_suggestions(
            name,
            name,
            ("top", name, 1),
            query_description=name,
            siblings=markup,
            query_synonyms=[name],
            owner=name,
        )
        for name in names
    ]
    review.open_report(
        suggestions,
        taxonomy,
        taxonomy_file_name=markup[0],
        queries_file_name="</title><img>",
        run_id=markup[1],
    )
    assert review.get_listed_names() == names
    assert review.get_all_texts(".sibling") == markup
    assert review.get_all_texts("header b") == ["</title><img>", markup[0]]
    review.press_keys("a " * len(names))
    assert review.page.locator("script, img").count() == 2
    cells = ["'" + name for name in formulas] + markup
    assert [list(row.values()) for row in review.export_rows()] == [
        [cell, cell, cell, "top", "'=top", cell, cell, "", "accept", cell, "", "", "", "", cell]
        for cell in cells
    ]
    review.import_file(review.export_file.read_bytes())
    assert review.get_text("#import-summary") == "0 new decisions, 12 equal to yours, 0 conflicts, 0 skipped."


def test_empty_run_renders(review):
    review.open_report([], query_count=0, expected_metrics={}, precision_estimates=[])
    review.press_keys("j a 1 m r s c u p End e")
    assert "No precision is known yet" in review.get_text("#no-plot")
    assert review.get_text("#detail") == "This run has no suggestions."
    assert review.get_text("#message").startswith("There is nothing to export")


# Deciding


def test_picker_selects_by_id_by_arrow_keys_and_above_a_concept(review):
    review.open_report()
    review.pick_concept("007")
    review.pick_concept("fruit", "ArrowDown ArrowDown Shift+Enter")
    review.pick_concept("no such thing", "Enter Escape")
    assert review.export_decisions() == ["pear accept 007", "citrus accept 007 apple"]
    review.press_keys("k")
    assert review.get_text(".chosen h3") == "Your decision"
    assert review.get_text(".chosen .tree") == "Food Fruit Citrus Apples moves from Fruit"


def test_picker_finds_synonyms_and_other_new_concepts(review):
    review.open_report()
    review.pick_concept("pears", keys="")
    assert review.get_text("#picker-count") == "0 results."
    review.page.fill("#picker-search", "schmand")
    assert review.get_text(".picker-result") == "Crème fraîche cream Food › Dairy · Synonyms: Schmand"
    review.press_keys("Enter")
    review.pick_concept("nashi", keys="")
    assert review.get_text(".picker-result") == "Pears pear New concept · Synonyms: Nashi, Pyrus"
    review.press_keys("Enter")
    review.page.reload()
    assert review.export_decisions() == ["pear accept cream", "citrus family pear"]


def test_undo_clear_and_skip(review):
    review.open_report()
    review.press_keys("a r Home 3 k c")
    assert review.get_text("#status") == "Undecided"
    review.press_keys("u u Control+z")
    assert review.get_selected_name() == "Citrus"
    review.page.get_by_role("button", name="Skip").click()
    assert review.get_selected_name() == "Yuzu"
    assert review.export_decisions() == ["pear accept 007"]


def test_held_key_or_double_click_decides_one_query(review):
    if review.is_firefox:
        pytest.skip("Playwright sends Firefox a double click as two single clicks")
    review.open_report([build_suggestions(name, name, ("007", None, 0.5)) for name in "abcdef"])
    for _ in range(3):
        review.page.keyboard.down("a")
    review.page.dblclick(".option button")
    review.page.get_by_role("button", name="Reject R").dblclick()
    review.pick_concept("tools", keys="")
    review.page.dblclick(".picker-result")
    assert review.export_decisions() == ["a accept 007", "b accept 007", "c reject", "d accept tools"]


def test_search_filters_and_order(review):
    review.open_report()
    review.press_keys("a r")
    for filter_name, expected_names in {
        "Accepted": ["Pears"],
        "Rejected": ["Citrus"],
        "Possible duplicates": ["Apple"],
        "Families": ["Citrus", "Yuzu"],
        "Undecided": ["Yuzu", "Apple", "Sour fruit", "Saws"],
    }.items():
        review.page.click(f"[name='{filter_name}']")
        assert review.get_listed_names() == expected_names
    review.press_keys("j r")
    assert review.get_selected_name() == "Sour fruit"
    review.page.click("[name=All]")
    review.page.fill("#min-confidence", "60")
    review.page.fill("#max-confidence", "96")
    review.page.dispatch_event("#order", "pointerdown")
    review.page.select_option("#order", label="Least confident first")
    review.press_keys("ArrowDown")
    assert review.get_listed_names() == ["Sour fruit", "Yuzu", "Citrus", "Pears"]
    assert review.get_selected_name() == "Yuzu"
    review.press_keys("/ d a n a Enter")
    assert review.get_listed_names() == ["Pears"]
    review.press_keys("/ q Enter a p r")
    assert review.get_text("#detail") == "No concept matches the search and filters."
    assert review.get_text("#decided") == "3 of 6 decided"


def test_auto_accept_states_precision_and_excludes_duplicates_and_conflicts(review):
    review.open_report()
    assert review.get_text("#threshold-value") == "88%"
    assert review.get_text("#auto-accept") == "Accept 2 concepts"
    assert review.get_text("#precision") == (
        "In your 22 earlier decisions at this confidence or higher, "
        "92% of the top suggestions were correct (95% interval: 75% to 98%)."
    )
    review.page.fill("#threshold", "96")
    assert "unknown" in review.get_text("#precision")
    plot_width = review.page.locator("#plot").bounding_box()["width"]
    review.page.click("#plot", position={"x": plot_width * 156 / 280, "y": 60})
    assert review.get_text("#threshold-value") == "50%"
    assert review.page.get_attribute("#plot circle", "cx") == "156"
    review.press_keys("r")
    assert "1 possible duplicate, and 1 whose child moves" in review.get_text("#auto-accept-exclusions")
    review.page.click("#auto-accept")
    assert review.export_decisions() == ["pear reject", "citrus accept 007 lemon", "yuzu accept 007"]
    review.press_keys("u")
    assert review.export_decisions() == ["pear reject"]


def test_auto_accept_respects_filters_and_is_undone_after_reload(review):
    review.open_report()
    review.page.fill("#threshold", "0")
    review.page.click("[name=Families]")
    assert "4 outside the search and filters" in review.get_text("#auto-accept-exclusions")
    review.page.click("#auto-accept")
    review.page.reload()
    assert review.export_decisions() == ["citrus accept 007 lemon", "yuzu accept 007"]
    review.press_keys("u")
    assert review.get_text("#decided") == "0 of 6 decided"

    # The button keeps later decisions, and does not depend on the tab's undo stack.
    review.page.fill("#threshold", "0")
    review.page.click("#auto-accept")
    review.press_keys("r")
    review.page.evaluate("sessionStorage.clear()")
    review.page.reload()
    review.page.click("#undo-auto-accept")
    assert review.export_decisions() == ["citrus reject"]


def test_export_marks_auto_accepted_rows_and_import_keeps_the_mark(review):
    review.open_report()
    review.press_keys("a")
    review.page.fill("#threshold", "50")
    review.page.click("#auto-accept")
    marks = {row["query_id"]: row["auto_accepted"] for row in review.export_rows()}
    assert (marks["pear"], marks["yuzu"]) == ("", "true")

    exported_bytes = review.export_file.read_bytes()
    review.page.evaluate("localStorage.clear()")
    review.page.reload()
    review.import_file(exported_bytes)
    review.page.click("#confirm-import")
    assert {row["query_id"]: row["auto_accepted"] for row in review.export_rows()} == marks


def test_invalid_decisions_are_listed_and_exported_as_undecided(review):
    review.open_report()
    review.press_keys("a j f j a Home j a e")
    assert review.get_all_texts("#export-errors li") == [
        "Citrus: “Lemons” already moves under “Sour fruit”.",
        "Yuzu: Its parent “Citrus” has no accepted position in the taxonomy yet.",
    ]
    assert review.export_decisions("#export-valid") == ["pear accept 007", "sour accept 007 lemon"]
    review.press_keys("e Enter")
    assert review.get_listed_names() == ["Citrus", "Yuzu"]
    review.pick_concept("Fruit")
    assert review.get_listed_names() == []
    assert "yuzu family citrus" in review.export_decisions()


def test_cyclic_family_is_invalid_until_one_member_is_accepted(review):
    review.open_report(
        build_suggestions(name, name, ("tools", None, 0.5), new_parent_id=parent, new_parent_name=parent)
        for name, parent in [("a", "b"), ("b", "c"), ("c", "a"), ("d", "absent")]
    )
    review.press_keys("f f f f")
    assert "“absent”, which is not on this page" in review.get_text("#detail")
    assert review.get_text("[name='Need attention']") == "Need attention 3"
    review.press_keys("k a Home")
    assert review.get_text(".chosen .tree") == "Tools › c b a"
    assert review.export_decisions() == ["a family b", "b family c", "c accept tools"]


# Storage


def test_reload_keeps_decisions_and_view_of_each_run(review):
    review.open_report()
    review.press_keys("a t f")
    expected_rows = review.export_rows()
    review.page.click("[name=Undecided]")
    review.page.fill("#search", "s")
    review.page.select_option("#order", label="Least confident first")
    review.page.click("#query-4")
    review.open_report(run_id="another")
    assert (review.get_text("#decided"), review.get_selected_name()) == ("0 of 6 decided", "Pears")
    review.open_report()
    assert review.page.input_value("#search") == "s"
    assert (review.get_listed_names(), review.get_selected_name()) == (["Saws", "Sour fruit"], "Sour fruit")
    assert review.export_rows() == expected_rows
    assert review.page.is_hidden("#storage-warning")


def test_decisions_saved_by_version_0_4_load(review):
    saved_entries = [
        ["omitted", "accept", "007", []],
        ["pear", "accept", "", []],
        ["citrus", "accept", "007", ["lemon", "lime"]],
        ["yuzu", "family", "", []],
        ["pomme", "reject", "", []],
    ]
    review.open_report()
    review.page.evaluate("value => localStorage.setItem('taxograft:run', value)", json.dumps(saved_entries))
    review.page.reload()
    assert review.export_decisions() == [
        "pear accept",
        "citrus accept 007 lemon",
        "citrus accept 007 lime",
        "yuzu family citrus",
        "pomme reject",
    ]
    assert json.loads(review.page.evaluate("localStorage.getItem('taxograft:run')"))[:3] == saved_entries[:3]


def test_second_tab_stays_synchronized(review, browser_context):
    review.open_report()
    with browser_context.new_page() as second_tab:
        second_tab.goto(review.page.url)
        second_tab.keyboard.press("r")
        expect(review.page.locator("#status")).to_have_text("Rejected")


def test_blocked_storage_shows_warning(review):
    review.page.add_init_script(
        "for (const area of ['localStorage', 'sessionStorage'])"
        " Object.defineProperty(window, area, { get() { throw Error() } })"
    )
    review.open_report()
    assert review.page.is_visible("#storage-warning")
    review.press_keys("a r u")
    assert review.export_decisions() == ["pear accept 007"]


# Export and import


def test_export_has_each_kind_of_decision_and_a_new_file_name(review):
    review.open_report(
        [*SUGGESTIONS, *(build_suggestions(name, name, ("tools", None, 0.5)) for name in "xy")]
    )
    review.press_keys("2 t f m")
    review.pick_concept("top")
    review.pick_concept("food CREME")
    review.press_keys("r")
    review.export_rows()
    first_file = review.export_file
    assert first_file.read_bytes().decode().split("\r\n") == [
        "\ufeffquery_id,query_name,query_description,parent_id,parent_path,child_id,child_name,new_parent_id,decision,"
        "query_synonyms,duplicate_of,duplicate_path,rank,auto_accepted,owner",
        'pear,Pears,"Sweet, and soft",food,Food,007,Fruit,,accept,Nashi | Pyrus,,,,,Dana',
        "citrus,Citrus,,007,Food > Fruit,lemon,Lemons,,accept,,,,,,",
        "citrus,Citrus,,007,Food > Fruit,lime,Limes,,accept,,,,,,",
        "yuzu,Yuzu,,,,,,citrus,family,,,,,,",
        "pomme,Apple,A pome,,,,,,merge,,apple,Food > Fruit > Apples,,,",
        "sour,Sour fruit,,,,,,,accept,,,,,,",
        "saw,Saws,,cream,Food > Dairy > Crème fraîche,,,,accept,,,,,,",
        "x,x,,tools,Tools,,,,reject,,,,1,,",
        "y,y,,tools,Tools,,,,,,,,1,,",
        "",
    ]
    assert re.fullmatch(r"decisions-new-\d{8}-\d{6}\.csv", first_file.name)
    assert f"taxograft apply TAXONOMY {first_file.name} --out FILE" in review.get_all_texts("#exported")[0]
    review.export_rows()
    assert review.export_file != first_file

    review.page.evaluate("localStorage.clear()")
    review.page.reload()
    review.import_file(first_file.read_bytes())
    review.page.click("#confirm-import")
    review.export_rows()
    assert review.export_file.read_bytes() == first_file.read_bytes()


def test_apply_reads_export(review, capsys):
    input_file, output_file = review.directory / "catalog.csv", review.directory / "updated.csv"
    input_file.write_text("id,name,parent_id,owner\n1,Food,,\n007,Fruit,1,\n3,Lemons,007,\n4,Limes,007,\n")
    leaf = ("007", None, 0.5)
    suggestions = [
        build_suggestions("a", "Yuzu", leaf, new_parent_id="b", new_parent_name="Citrus"),
        build_suggestions(
            "b", "Citrus", leaf, takes_over=["3", "4"], query_synonyms=["Agrumes"], owner="Kim"
        ),
        build_suggestions("c", "Rejected", leaf),
        build_suggestions("d", "Figs, dried", leaf, query_description='Two lines,\n"quoted"; and more'),
        build_suggestions("e", "Citrons", leaf, duplicate_of="3"),
        build_suggestions("f", "'Nduja", leaf),
        build_suggestions("g", "<script></script>", leaf),
        build_suggestions("h", "Undecided", leaf),
    ]
    review.open_report(suggestions, load_taxonomy(input_file).taxonomy)
    review.press_keys("f t r a a")
    review.pick_concept("food")
    review.pick_concept("top level")
    review.export_rows()

    taxograft.apply(input_file, review.export_file, output_file)

    taxonomy = load_taxonomy(output_file).taxonomy
    assert {
        taxonomy.format_path(node): synonyms for node, synonyms in enumerate(taxonomy.concepts.synonyms)
    } == {
        "<script></script>": [],
        "Food": [],
        "Food > 'Nduja": [],
        "Food > Fruit": [],
        "Food > Fruit > Figs, dried": [],
        "Food > Fruit > Citrus": ["Agrumes"],
        "Food > Fruit > Citrus > Lemons": ["Citrons"],
        "Food > Fruit > Citrus > Limes": [],
        "Food > Fruit > Citrus > Yuzu": [],
    }
    assert "Kim" in output_file.read_text()
    assert "1 undecided" in " ".join(capsys.readouterr().out.split())


VERSION_0_4_EXPORT = (
    "\ufeffquery_id,query_name,query_description,parent_id,parent_path,child_id,child_name,new_parent_id,decision\r\n"
    "pear,Pears,,007,Food > Fruit,,,,accept\r\n"
    "citrus,Citrus,,food,Food,,,,accept\r\n"
    "yuzu,Yuzu,,,,,,citrus,family\r\n"
    "saw,Saws,,,,,,,reject\r\n"
)


def test_import_shows_conflicts_and_is_one_undo_step(review):
    review.open_report()
    review.press_keys("a a r")
    local_decisions = review.export_decisions()
    review.import_file(VERSION_0_4_EXPORT)
    assert review.get_text("#import-summary") == "1 new decision, 1 equal to yours, 2 conflicts, 0 skipped."
    assert review.get_text("#conflicts") == (
        "Citrus Yours: Under Fruit, above Lemons (Food > Fruit) The file’s: Under Food "
        "Yuzu Yours: Rejected The file’s: Under the new concept Citrus"
    )
    review.press_keys("Escape")
    assert review.get_text("#decided") == "3 of 6 decided"

    review.import_file(VERSION_0_4_EXPORT)
    review.page.click("#use-imported")
    review.page.get_by_label("Yours: Rejected").check()
    review.page.click("#confirm-import")
    assert review.export_decisions() == ["pear accept 007", "citrus accept food", "yuzu reject", "saw reject"]
    review.press_keys("u")
    assert review.export_decisions() == local_decisions


def test_import_reads_edited_suggestions_and_lists_skipped_rows(review):
    review.open_report([*SUGGESTIONS, build_suggestions("x", "X", ("tools", None, 0.5))])
    review.import_file(
        "query_id;query_name;parent_id;parent_path;takes_over;Decision\n"
        "pear;Pears;007;;;no\npear;Pears;food;;; Yes\npear;Pears;;;;\n"
        "citrus;Citrus;007;;lemon | lime;all\n"
        "yuzu;Kumquat;007;;;accept\n"
        "pomme;Apple;7;;;accept\n"
        "sour;Sour fruit;007;;;accept\nsour;Sour fruit;dairy;;;accept\n"
        "saw;Saws;tools;Hardware;;accept\n"
        "x;X;tools;;;maybe\n"
        "other;<b>Other</b>;tools;;;accept"
    )
    assert review.get_all_texts("#import-skipped li") == [
        "Kumquat: Its id belongs to “Yuzu” on this page.",
        "Apple: The concept with the id “7” is not on this page.",
        "Sour fruit: It has several parents or decisions, and this page holds one for each concept.",
        "Saws: The id “tools” does not have the path “Hardware” on this page.",
        "X: “maybe” is not a decision that this page supports.",
        "<b>Other</b>: It is not on this page.",
    ]
    review.page.click("#confirm-import")
    assert review.export_decisions() == [
        "pear accept food",
        "citrus accept 007 lemon",
        "citrus accept 007 lime",
    ]

    for content, expected_message in [
        (b"", "no column “query_id”"),
        (b"query_id,query_name,parent_id\n", "no column “decision”"),
        ("Crème".encode("cp1252"), "not UTF-8"),
        (VERSION_0_4_EXPORT + 'sour,"Sour', "Row 6 has an unbalanced quotation mark"),
    ]:
        review.import_file(content)
        assert expected_message in review.get_text("#import-error")
        review.press_keys("Escape")


# Accessibility


def assert_no_axe_violations(review):
    violations = review.page.evaluate("async () => (await axe.run({ preload: false })).violations")
    assert [(rule["id"], [node["html"] for node in rule["nodes"]]) for rule in violations] == []


def test_page_and_dialogs_have_no_axe_violations(review, axe_script):
    review.open_report()
    review.page.evaluate(axe_script)
    review.press_keys("a r f m k")
    assert_no_axe_violations(review)
    review.page.emulate_media(color_scheme="dark")
    assert_no_axe_violations(review)
    for keys in ["p o", "Escape ?", "Escape e"]:
        review.press_keys(keys)
        assert_no_axe_violations(review)
    review.press_keys("Escape")
    review.import_file(VERSION_0_4_EXPORT + "other,Other,,,,,,,reject")
    assert_no_axe_violations(review)


def test_focus_is_visible_on_every_control_and_survives_a_decision(review):
    get_focus = """() => {
        const element = document.activeElement, { outlineStyle, outlineWidth } = getComputedStyle(element);
        return [element.id || element.textContent, `${outlineStyle} ${outlineWidth}`];
    }"""
    review.open_report()
    outline_by_control = {}
    while "auto-accept" not in outline_by_control:
        review.press_keys("Tab")
        control, outline_by_control[control] = review.page.evaluate(get_focus)
    assert {"import", "export", "search", "list", "Skip S", "Accept 1", "threshold"} <= set(
        outline_by_control
    )
    assert set(outline_by_control.values()) == {"solid 2px"}
    review.page.get_by_role("button", name="Accept 1").press("Enter")
    assert review.page.evaluate(get_focus) == ["detail", "solid 2px"]


@pytest.mark.parametrize("width, height", [(640, 300), (320, 256)])
def test_page_reflows_in_a_small_viewport(review, width, height):
    has_horizontal_overflow = "element => element.scrollWidth > element.clientWidth"
    review.page.set_viewport_size({"width": width, "height": height})
    review.open_report()
    assert review.page.locator("#list").bounding_box()["height"] >= 200
    review.press_keys("a a a")
    expect(review.page.locator("#detail h2")).to_be_in_viewport(ratio=1)
    assert not review.page.eval_on_selector("html", has_horizontal_overflow)
    review.page.get_by_role("button", name="Merge M").click()
    review.page.get_by_role("button", name="Other position").click()
    assert not review.page.eval_on_selector("#picker", has_horizontal_overflow)
    review.page.click(".picker-result:has-text('Tools')")
    assert review.export_decisions()[3:] == ["pomme merge apple", "sour accept tools"]


# Source trees, matches and audits


def build_source_tree():
    """Return a source tree whose root is a duplicate: Fruits > Berries > (Currants, Lime)."""
    rows = [
        ("fruits", "Fruits", "", {"duplicate_of": "007"}),
        ("berries", "Berries", "Fruits", {"new_parent_id": "fruits"}),
        ("currants", "Currants", "Fruits > Berries", {"new_parent_id": "berries"}),
        ("limes", "Lime", "Fruits > Berries", {"new_parent_id": "berries", "duplicate_of": "lime"}),
        ("saw", "Saws", "", {}),
    ]
    return [
        build_suggestions(query_id, name, ("food", None, 0.99), **columns).append_column(
            "source_path", [[path]]
        )
        for query_id, name, path, columns in rows
    ]


def test_source_parent_comes_first_and_branch_is_one_step(review):
    review.open_report(build_source_tree())
    assert review.get_text("#auto-accept") == "Accept 1 concept"
    review.press_keys("j")
    assert review.get_all_texts(".option h3") == ["Under its source parent", "Suggestion 1"]
    review.press_keys("k")
    review.page.get_by_role("button", name="Accept branch of 4").click()
    assert review.get_selected_name() == "Saws"
    expected = ["fruits merge 007", "berries family fruits", "currants family berries", "limes merge lime"]
    assert review.export_decisions() == expected
    review.press_keys("u")
    assert review.get_text("#decided") == "0 of 5 decided"

    review.import_file(
        "query_id,query_name,parent_id,duplicate_of,decision\nfruits,Fruits,food,007,branch\ncurrants,Currants,,,no"
    )
    review.page.click("#confirm-import")
    assert review.export_decisions() == [*expected[:2], "currants reject", expected[3]]


def test_matches_are_exported_as_reviewed_matches_and_imported(review):
    review.open_matches()
    assert review.get_all_texts(".row .muted") == ["Matches Apples", "No match", "Matches Lemons"]
    review.press_keys("m f b a")
    assert review.get_all_texts(".option h3") == ["No match", "Match 2"]
    review.press_keys("a")
    review.pick_concept("limes", keys="Shift+Enter")
    columns = ("query_id", "concept_id", "concept_path", "decision", "source_path")
    assert [[row[column] for column in columns] for row in review.export_rows()] == [
        ["sku1", "apple", "Food > Fruit > Apples", "accept", "Produce"],
        ["sku2", "", "", "none", ""],
        ["sku3", "lime", "Food > Fruit > Limes", "accept", "Produce > Citrus"],
    ]
    review.import_file(review.export_file.read_bytes())
    assert review.get_text("#import-summary") == "0 new decisions, 3 equal to yours, 0 conflicts, 0 skipped."
    review.press_keys("Escape")
    review.import_file(
        "query_id,query_name,concept_id,decision\nsku2,Gift card,,reject\nsku2,Gift card,tools,x\n"
        "sku3,Key limes,007,broad"
    )
    assert review.get_text("#import-summary") == "0 new decisions, 0 equal to yours, 1 conflict, 1 skipped."


def test_audit_moves_are_applied_and_cycles_are_withheld(review, capsys):
    review.open_audit()
    assert (
        review.get_text("#current-parent") == "Current parent: Food › Dairy. Confidence that it is wrong: 97%"
    )
    assert review.get_all_texts(".option .numeric") == ["92%", "1%"]
    review.press_keys("2 a a")
    assert review.get_all_texts(".option h3") == ["Possible duplicate", "Parent 1"]
    review.press_keys("m k")
    assert review.get_text("#detail .notice") == "“Dairy” is below it after your moves."
    review.press_keys("r")
    assert [row["decision"] for row in review.export_rows()] == ["move", "move", "keep", "merge"]
    review.import_file(review.export_file.read_bytes())
    assert review.get_text("#import-summary") == "0 new decisions, 4 equal to yours, 0 conflicts, 0 skipped."

    source, result = review.directory / "t.csv", review.directory / "out.csv"
    lines = [f"{concept_id},{''.join(parents)},{name}" for concept_id, name, parents in CATALOG_ROWS]
    source.write_text("\n".join(["id,parent_id,name", *lines]), encoding="utf-8")
    taxograft.apply(source, review.export_file, result)
    assert {"Food > Crème fraîche", "Food > Fruit > Dairy"} <= set(list_paths(result))
    assert "0 added, 2 moved, 1 merged, 0 present, 1 rejected, 0 undecided." in capsys.readouterr().out


@pytest.mark.parametrize("open_page", [ReviewPage.open_matches, ReviewPage.open_audit])
def test_match_and_audit_pages_have_no_axe_violations(review, axe_script, open_page):
    open_page(review)
    review.page.evaluate(axe_script)
    for keys in ["a r k", "End p"]:
        review.press_keys(keys)
        assert_no_axe_violations(review)


# Limits


def test_page_of_long_items_is_limited_by_size(review, monkeypatch):
    monkeypatch.setattr(page_data, "MAX_QUERY_TEXT_BYTES", 30)
    review.open_matches(itertools.repeat(MATCHES), query_count=1_000_000)
    assert "first 2 of 1,000,000 items. All are in matches.csv" in review.get_text("#queries-truncated")


def test_page_reads_only_the_first_queries_and_ranks(review):
    query_rows = build_suggestions("", "", *[("007", None, 0.95)] * 12)
    block_starts = []

    def iter_blocks():
        for start in itertools.count(0, 3000):
            block_starts.append(start)
            ids = pa.array([f"c{index}" for index in range(start, start + 3000) for _ in range(12)])
            block = query_rows.take(list(range(12)) * 3000)
            yield block.set_column(0, "query_id", ids).set_column(1, "query_name", ids)

    review.open_report(iter_blocks(), query_count=2_000_000)
    assert block_starts == [0, 3000, 6000, 9000]
    assert "first 10,000 of 2,000,000" in review.get_text("#queries-truncated")
    assert "first 10 suggestions" in review.get_text("#ranks-truncated")
    assert len(review.get_all_texts(".option")) == 10
    review.press_keys("ArrowRight ArrowRight ArrowRight")
    expect(review.page.get_by_label("Suggestion 10")).to_be_in_viewport()
    review.page.eval_on_selector("#list", "list => { list.scrollTop = list.scrollHeight / 2 }")
    expect(review.page.locator("#query-5001")).to_be_in_viewport()
    review.press_keys("End 0")
    expect(review.page.locator("#query-9999")).to_be_in_viewport(ratio=0.9)
    assert len(review.get_listed_names()) < 30
    review.page.click("#auto-accept")
    review.page.reload()
    assert len(review.export_decisions()) == 10_000


def test_large_taxonomy_is_reduced_to_referenced_concepts(review, monkeypatch):
    monkeypatch.setattr(page_data, "MAX_FULL_TAXONOMY_SIZE", 7)
    review.open_report(
        [build_suggestions("q", "Citrus", ("007", "lemon", 0.5), takes_over=["lemon", "lime"])]
    )
    review.pick_concept("o", keys="")
    assert "Of its 8 concepts you can pick among the 4" in review.get_text("#taxonomy-truncated")
    assert sorted(review.get_all_texts(".picker-result b")) == ["Food", "Fruit", "Lemons", "Limes"]
    review.press_keys("Escape t")
    assert [(row["parent_path"], row["child_name"]) for row in review.export_rows()] == [
        ("Food > Fruit", "Lemons"),
        ("Food > Fruit", "Limes"),
    ]

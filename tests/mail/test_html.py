import pytest

from milter_nb.mail.html import render


def shown(source):
    return " ".join(render(source).text.split())


def test_tags_and_comments_split_no_word_but_blocks_do():
    source = "<title>no</title><p>V<b>i</b>a<!-- x -->g<blah></blah>r&#97;</p>one<br>two<table><td>3<td>4&amp;5"
    assert shown(source + "<script>no</script><template>no</template>") == "Viagra one two 3 4&5"


def test_links_and_images_are_kept():
    page = render('<A HREF="http://a.example/"><img src="http://b.example/i.png"></a>')
    assert (page.links, page.images) == (["http://a.example/", "http://b.example/i.png"], 1)


@pytest.mark.parametrize(
    "hiding",
    [
        '<span style="DISPLAY : none">%s</span>',
        '<div style="color:red;display:none !important">%s</div>',
        '<font style="font-size:0px"><b>%s</b></font>',
        '<i style="font: 0/0 a">%s</i>',
        '<span style="display:inline-block;max-width:0;overflow:hidden">%s</span>',
        "<u hidden>%s</u>",
        '<style>.a, span.quiet {display:none}</style><span class="x quiet">%s</span>',
    ],
)
def test_hidden_letters_break_no_word_and_are_read_last(hiding):
    assert shown(f"<div>Via{hiding % 'zz'}gra now</div>") == "Viagra now zz"


@pytest.mark.parametrize(
    "showing",
    [
        '<table><td style="font-size:0"><div style="font-size:14px">%s</div></table>',
        '<span style="text-decoration:none;border-width:0;font-size:0.9em">%s</span>',
        '<div style="background:rgba(0,0,0,.1)"><p style="color:#fff">%s</p></div>',
        '<style>.other .q:hover {display:none}</style><span class="q">%s</span>',
    ],
)
def test_any_other_style_changes_nothing(showing):
    assert shown(showing % "Buy now" + "<p>Thanks") == "Buy now Thanks"


@pytest.mark.parametrize(
    "reversing",
    [
        "<BDO dir=RTL>won <b>yuB</b></bdo>",
        '<span style="unicode-bidi:bidi-override;direction:rtl">won yuB</span>',
        "<style>.r {unicode-bidi: bidi-override}</style><p class=r dir=rtl>won<br>yuB</p>",
    ],
)
def test_text_that_is_displayed_backwards_is_read_as_displayed(reversing):
    assert shown(reversing) == "Buy now"


def test_past_the_limit_on_tags_the_text_is_still_read():
    assert " ".join(render("<p>one<p>two<p>three &amp; <b>four", max_tags=2).text.split()) == "one two three & four"


@pytest.mark.parametrize("paragraphs", [1, 1500, 20_000])
def test_a_page_reads_alike_at_any_size_even_if_a_long_link_is_never_closed(paragraphs):
    link = "http://a.example/" + "x" * 100_000
    page = render(f'<p>Via<font style="font-size:0">zz</font>gra <a href="{link}">' + "<p>now" * paragraphs)

    assert page.text.split() == ["Viagra", *["now"] * paragraphs, "zz"]
    assert link.startswith(page.links[0])
    assert sum(map(len, page.links)) < 50 * len(link)

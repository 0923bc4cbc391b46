import pytest

from milter_nb.mail.html import render


def shown(source):
    return " ".join(render(source).text.split())


def test_tags_and_comments_split_no_word_but_blocks_do():
    source = "<title>no</title><p>V<b>i</b>a<!-- x -->g<blah></blah>r&#97;</p>one<br>two<table><td>3<td>4&amp;5"
    assert shown(source) == "Viagra one two 3 4&5"


def test_links_and_images_are_kept_unless_hidden():
    page = render(
        '<a href="http://a.example/"><img src="http://b.example/i.png"></a><a hidden href="http://c.example/">'
    )
    assert (page.links, page.images) == (["http://a.example/", "http://b.example/i.png"], 1)


@pytest.mark.parametrize(
    "hiding",
    [
        '<div style="DISPLAY : none">%s</div>',
        '<div style="display:/**/none !important; display:block"><p>%s</p></div>',
        '<span style="visibility:hidden">%s</span>',
        '<span style="font-size:0"><b>%s</b></span>',
        '<span style="font: 1px/1px serif">%s</span>',
        '<p style="opacity:0.0">%s</p>',
        '<p style="max-height:0;overflow:hidden">%s</p>',
        '<p style="position:absolute;left:-9999px">%s</p>',
        '<p style="color:#FFF">%s</p>',
        '<p style="color:rgba(0,0,0,0)">%s</p>',
        '<font color="white">%s</font>',
        '<table bgcolor="#336699"><td><p style="color:rgb(51,102,154)">%s</p></table>',
        '<div style="background:#000">%s</div>',
        '<div style="color:red"><p style="background-color:red">%s</p></div>',
        "<p hidden>%s</p>",
        '<style>.a, .quiet {display:none}</style><p class="x quiet">%s</p>',
        '<style><!-- div #q {font-size:1px} --></style><div><p id="q">%s</p></div>',
        '<style>@media screen { p.q {color:white} }</style><p class="q">%s</p>',
        '<style>.q {display:none !important}</style><p class="q" style="display:block">%s</p>',
        "<script>%s</script>",
        "<template>%s</template>",
    ],
)
def test_hidden_text_is_not_read(hiding):
    assert shown(hiding % "minutes of the meeting" + "<div>Buy now</div>") == "Buy now"


@pytest.mark.parametrize(
    "showing",
    [
        '<table><td style="font-size:0"><div style="font-size:14px">%s</div></table>',
        '<div style="visibility:hidden"><p style="visibility:visible">%s</p></div>',
        '<table><td bgcolor="#1565c0"><a href="#" style="color:#fff">%s</a></table>',
        '<div style="background:url(a.png) #fff"><p style="color:#fff">%s</p></div>',
        '<body bgcolor="black" text="white">%s</body>',
        '<p style="text-decoration:none;line-height:0;font-size:0.9em;opacity:0.9">%s</p>',
        '<style>@media (max-width:400px) { .q {display:none} }</style><p class="q">%s</p>',
        '<style>.q {display:none}</style><p class="q" style="display:block">%s</p>',
        '<style>.q {display:none} .q {display:block}</style><p class="q">%s</p>',
        '<style>.other .q, .q:hover, .1 {display:none}</style><p class="q 1">%s</p>',
    ],
)
def test_text_that_only_looks_hidden_is_read(showing):
    assert shown(showing % "Buy now") == "Buy now"


def test_how_much_was_hidden_is_counted_once():
    assert render("<div hidden>abc<p hidden>de</p></div>").hidden == 5

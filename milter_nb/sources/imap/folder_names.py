"""What mail programs call their special folders, for servers that do not mark them (RFC 6154)."""

import re
import unicodedata

_NAMES = {
    "junk": """junk, spam, junk e-mail, junk email, junk mail, bulk mail, spamverdacht, unerwünscht,
        unerwünschte e-mails,
        courrier indésirable, indésirables, éléments indésirables, pourriel, pourriels, correo no deseado, no deseado,
        correo basura, posta indesiderata, indesiderata, lixo eletrônico, lixo eletrónico, e-mail de lixo,
        ongewenste e-mail, ongewenst, skräppost, uønsket mail, uønsket post, uønsket e-post, søppelpost, roskaposti,
        wiadomości-śmieci, niechciane, nevyžádaná pošta, nevyžiadaná pošta, levélszemét, önemsiz e-posta, gereksiz,
        ανεπιθύμητα, ανεπιθύμητη αλληλογραφία, спам, нежелательная почта, небажана пошта, דואר זבל,
        البريد العشوائي, 垃圾邮件, 垃圾郵件, 迷惑メール, 정크 메일, 스팸, 스팸함""",
    "trash": """trash, deleted, deleted items, deleted messages, bin, wastebasket, recycle bin, papierkorb, gelöscht,
        gelöschte elemente, gelöschte objekte, gelöschte nachrichten, corbeille, éléments supprimés, papelera,
        elementos eliminados, cestino, posta eliminata, lixeira, lixo, itens excluídos, itens eliminados, prullenbak,
        prullenmand, verwijderde items, papperskorgen, papperskorg, borttagna objekt, borttaget, papirkurv,
        slettet post, slettede elementer, roskakori, poistetut, kosz, elementy usunięte, koš, odstraněná pošta, kuka,
        törölt elemek, çöp kutusu, silinmiş öğeler, διαγραμμένα, κάδος, корзина, удаленные, кошик, видалені,
        פריטים שנמחקו, אשפה, العناصر المحذوفة, 已删除, 已删除邮件, 废件箱, 垃圾箱, 垃圾桶, 刪除的郵件, ごみ箱, ゴミ箱,
        削除済みアイテム, 지운 편지함, 휴지통""",
    "sent": """sent, sent items, sent messages, sent mail, gesendet, gesendete elemente, gesendete objekte,
        gesendete nachrichten, envoyés, éléments envoyés, messages envoyés, enviados, enviadas, elementos enviados,
        posta inviata, inviata, inviati, itens enviados, verzonden, verzonden items, skickat, skickade objekt, sendt,
        sendt post, sendte elementer, lähetetyt, wysłane, elementy wysłane, odeslaná pošta, odeslané,
        elküldött elemek, gönderilmiş öğeler, απεσταλμένα, отправленные, надіслані, פריטים שנשלחו, العناصر المرسلة,
        已发送, 已发送邮件, 寄件備份, 送信済み, 送信済みアイテム, 送信済みトレイ, 보낸 편지함""",
    "drafts": """drafts, draft, entwürfe, brouillons, borradores, bozze, rascunhos, concepten, utkast, kladder, kladd,
        luonnokset, kopie robocze, wersje robocze, szkice, koncepty, piszkozatok, taslaklar, πρόχειρα, черновики,
        чернетки, טיוטות, المسودات, 草稿, 草稿箱, 下書き, 임시 보관함""",
    # What else is not incoming mail: queues, templates, and Exchange's folders of other things.
    "other": """outbox, unsent messages, scheduled, templates, notes, calendar, contacts, tasks, journal, sync issues,
        conversation history, rss feeds, virtual, postausgang, vorlagen, notizen, kalender, kontakte, aufgaben,
        boîte d'envoi, modèles, calendrier, tâches, bandeja de salida, plantillas, notas, calendario, contactos,
        tareas, posta in uscita, caixa de saída, postvak uit, исходящие""",
}
_SUSPECT = re.compile(r"spam|junk(?!e[rt])|спам|phish|quarant|virus")
_DENIAL = re.compile(r"(?<![a-z])(?:is)?(?:no|not|non|kein|nicht|pas|geen|не)(?:(?![a-z])|(?=spam|junk))")
_WORD_IN_CAPITALS = re.compile(r"(?<=[a-z])(?=[A-Z])")


def _plain(name: str) -> str:
    """Without letter case, accents, spaces or hyphens, on which programs differ."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", name.casefold())))


_USES = {_plain(name): use for use, names in _NAMES.items() for name in names.split(",")}


def use_of(name: str) -> str | None:
    """ "junk", "trash", "sent", "drafts" or "other", for one level of a folder's name."""
    return _USES.get(_plain(name))


def may_hold_spam(name: str) -> bool:
    """Such as "Old spam" and "IsSpam", but not "Not spam" or "NotSpam"."""
    words = _WORD_IN_CAPITALS.sub(" ", name).lower()
    return bool(_SUSPECT.search(name.lower())) and not _DENIAL.search(words)

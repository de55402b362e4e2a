import re
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reknit.diagnosis import REDACTED, Redactor, fingerprint, with_stand_ins
from reknit.model.calls import Call
from reknit.model.scrub import scrub

# Published test numbers, or made up.
NUMBERS = [
    *(
        "4111111111111111",
        "4242 4242 4242 4242",
        "5555-5555-5555-4444",
        "3782 822463 10005",
        "2223003122003222",
    ),
    *("6011111111111117", "DE89370400440532013000", "GB82 WEST 1234 5698 7654 32", "no9386011117947"),
    *("123-45-6789", "AB 12 34 56 C", "130-692-544", "123.456.789-09", "12345678Z", "X1234567L"),
    *("RSSMRA85T10A562S", "11010519491231002X", "811218-9876", "2345 6789 0123", "ABCPE1234F"),
    "2 55 08 14 168 025 38",
]
EMAILS = [
    "jane.doe@example.com",
    "Ann+shop@Mail.Corp.co.uk",
    "o'brien@corp.ie",
    "JO_99@CORP.ORG",
    "zoë@web.de",
]
PHONES = [
    *("+14155550132", "+1 (415) 555-0132", "(415) 555-0132", "415-555-0132", "415.555.0132", "555-123-4567"),
    *("+44 20 7946 0958", "020 7946 0958", "06 12 34 56 78", "+47 912 34 567", "090-1234-5678"),
]
LOOK_ALIKES = [
    *("2024-05-13 10:22:31.123456+01:00", "01-02-2024 10:30", "05.12.2024", "20240513102231", "+0100 2024"),
    *("1715595751", "1715595751123", "1715595751123456", "1234567890123456789", "4111111111111112"),
    *(
        "0.4111111111111111",
        "+1234567.89",
        "+25 000 000 000",
        "1 234 567 890",
        "$4,111,111.11",
        "192.168.100.1000",
    ),
    *("v1.22.333", "10.200.100.2555", "3f2b8c1e-5a47-4d09-9b6e-411111111111", "order 123-4567890-1234567"),
    *("git@github.com:team/repo.git", "ssh deploy@build.corp.com", "scp a me@host.corp.com:/srv/a"),
    *("ssh://me@host.corp.com/a", "react@18.2.0", "@scope/name@latest", "icon@2x.png", "getty@tty1.service"),
    *("DE89370400440532013001", "ISBN 978-3-16-148410-0", "flight HAT030", "line 1234567, column 12"),
    *("toolu_01AbCdEfGh2JkLmNoPqRsTuV", "chatcmpl-9q7Xk2Lm9Zp4Rt8Vw1Yb6Nc3Hd5Jf", "hf_hub_download_timeout"),
    *("build-9fceb02d0ae598e95dc970b74767f19372d61af8", "test_HandlesVeryLongNamesInCamelCase2Times"),
    *("the password is incorrect", "password reset sent to 2024-05-13", "| password | notes |"),
]


def cleaned(value):
    return with_stand_ins(Redactor().value(value))


def form(text):
    return re.sub(r"\d", "0", text)


def scrubbed(**fields):
    return scrub(Call(ok=False, error_type="ValueError", **fields), Redactor(), keep_input=True)


@pytest.mark.parametrize("number", NUMBERS)
def test_a_number_of_a_card_bank_or_person_goes(number):
    assert Redactor().text(f"refused {number}, sorry") == f"refused {REDACTED}, sorry"


@pytest.mark.parametrize("name", ["card_number", "accountNumber", "routing_number", "ssn", "passport_no"])
def test_a_name_gives_away_a_number_that_has_no_form(name):
    call = scrubbed(input_args={name: 987654321, "n": 1}, error_message="cannot use 987654321")
    assert (call.input_args, call.replayable) == ({name: REDACTED, "n": 1}, False)
    assert call.error_message == f"cannot use {REDACTED}"
    assert Redactor().text(f"{name}='987654321' n=1") == f"{name}='{REDACTED}' n=1"


def test_a_card_goes_also_as_an_integer_and_before_its_expiry():
    assert cleaned([4111111111111111, "4111 1111 1111 1111 12/27"]) == [REDACTED, f"{REDACTED} 12/27"]


@pytest.mark.parametrize("text", LOOK_ALIKES)
def test_a_look_alike_stays(text):
    assert cleaned(f"got {text} here") == f"got {text} here"


@pytest.mark.parametrize("contact", EMAILS + PHONES)
def test_a_contact_has_one_stand_in_in_the_input_and_the_error(contact):
    call = scrubbed(input_args={"to": [contact]}, error_message=f"cannot reach '{contact}'.")
    [stand_in] = call.input_args["to"]
    assert stand_in != contact and call.replayable
    assert call.error_message == f"cannot reach '{stand_in}'."
    assert scrubbed(input_args=[stand_in]).input_args == [stand_in]  # as the ledger does it again
    if contact in PHONES:
        assert form(stand_in) == form(contact)
    else:
        assert re.sub(r"[^\W_]", "", stand_in) == re.sub(r"[^\W_]", "", contact)
        assert (stand_in.islower(), stand_in.isupper()) == (contact.islower(), contact.isupper())
        assert stand_in.lower().endswith("example.com") and contact[:4].lower() not in stand_in.lower()


def test_stand_ins_are_the_same_in_every_process_and_release():
    assert cleaned("ann@corp.com +1 415 555 0132") == "thvieuvcacdp@example.com +1 415 934 6797"


def test_a_stand_in_follows_what_a_skill_did_to_the_original():
    call = scrubbed(
        input_args={"email": "Ann@Corp.com", "mobile": 4155550132},
        error_message="ann@corp.com 415-555-0132 /v1?to=ann%40corp.com 4155550132",
    )
    email, phone = call.input_args["email"].lower(), call.input_args["mobile"]
    said = call.error_message.split()
    assert phone != 4155550132
    assert said == [email, said[1], f"/v1?to={email.replace('@', '%40')}", str(phone)]
    assert said[1].replace("-", "") == str(phone)


def test_people_do_not_share_an_address():
    assert len({cleaned(f"a@corp{number}.com") for number in range(100)}) == 100


def test_few_numbers_pass_for_stand_ins():
    numbers = [f"+1415{Random(seed).randrange(2_000_000, 10_000_000)}" for seed in range(5000)]
    assert sum(cleaned(number) == number for number in numbers) <= 2


def test_a_replay_of_the_stand_in_fails_as_the_original_did():
    def failure(email):
        with pytest.raises(ValueError) as raised:
            _first, _last = email.partition("@")[0].split(".")
        return scrubbed(input_args=email, error_message=f"{raised.value} in {email}")

    first = failure("mary.jo.doe@corp.com")
    again = failure(first.input_args)
    assert again.error_message == first.error_message
    assert fingerprint("a", "", first.error_message) == fingerprint(
        "a", "", failure("x.y.z@b.org").error_message
    )


def test_a_persons_own_words_keep_their_contacts():
    rule = "Always copy ann@corp.com, or call +1 415 555 0132."
    assert Redactor().text(rule) == rule


pieces = st.sampled_from([*NUMBERS, *EMAILS, *PHONES, *LOOK_ALIKES, "phone: 4155550132", "你"])


def test_a_routing_number_and_the_account_after_it_go():
    said = Redactor().text("no routing 021000021, account 123456789012 at this bank")
    assert said == f"no routing {REDACTED}, account {REDACTED} at this bank"


@given(st.lists(pieces, max_size=6), st.sampled_from([", ", "\n", " and "]))
def test_doing_it_twice_changes_nothing(parts, gap):
    once = cleaned({"text": gap.join(parts), "list": parts})
    assert cleaned(once) == once


@given(st.text("0123456789+@.-( )ab%'\ud800٣²", max_size=40))
def test_any_text_can_be_cleaned(text):
    assert cleaned({"phone": text, "ssn": text}).keys() == {"phone", "ssn"}

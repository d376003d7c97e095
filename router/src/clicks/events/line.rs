//! An event as a line of JSON.
//!
//! The oldest ClickHouse that we support reads no `null` into a plain column and no RFC 3339 time.
//! So what is unknown is an empty string, and a time is a number.

use std::{
    io::{self, Write},
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
};

use serde::{Serialize, Serializer};
use serde_json::ser::Formatter;
use terse_model::{Country, Tag};

use super::{Event, Kind};

/// The format's version. It rises when a field is removed or redefined, not when one is added.
const VERSION: u8 = 1;

/// How much of a visitor's address an event holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum EventAddress {
    /// The /24 or the /48.
    #[default]
    Truncated,
    Full,
    None,
}

impl EventAddress {
    fn of(self, address: IpAddr) -> Option<IpAddr> {
        Some(match (self, address.to_canonical()) {
            (Self::None, _) => return None,
            (Self::Full, whole) => whole,
            (_, IpAddr::V4(whole)) => Ipv4Addr::from_bits(whole.to_bits() >> 8 << 8).into(),
            (_, IpAddr::V6(whole)) => Ipv6Addr::from_bits(whole.to_bits() >> 80 << 80).into(),
        })
    }
}

#[derive(Serialize)]
struct Line<'a> {
    v: u8,
    #[serde(serialize_with = "as_uuid")]
    id: u128,
    time: i64,
    ms: i64,
    domain: &'a str,
    code: &'a str,
    owner: &'a str,
    tags: &'a [Tag],
    referrer: &'a str,
    agent: &'a str,
    bot: bool,
    browser: &'a str,
    system: &'a str,
    device: &'a str,
    country: &'a str,
    #[serde(serialize_with = "or_empty")]
    address: Option<IpAddr>,
}

/// Appends an event's line to `out`. Its ID is a version 4 UUID. A counter would compress better,
/// but ClickHouse 18.16 hashes only half of a UUID, and takes quadratic time if that half is equal.
pub(crate) fn write(event: &Event<'_>, random: u128, address: EventAddress, out: &mut Vec<u8>) {
    const RANDOM_BITS: u128 = 0xffffffff_ffff_0fff_3fff_ffffffffffff;
    const VERSION_AND_VARIANT: u128 = 0x00000000_0000_4000_8000_000000000000;
    let [browser, system, device] = match event.kind {
        Kind::Person(uses) => [uses.browser.as_str(), uses.system.as_str(), uses.form.as_str()],
        Kind::Bot => [""; 3],
    };
    let line = Line {
        v: VERSION,
        id: random & RANDOM_BITS | VERSION_AND_VARIANT,
        time: event.at.0.div_euclid(1000),
        ms: event.at.0.rem_euclid(1000),
        domain: event.domain,
        code: event.code,
        owner: event.owner,
        tags: event.tags,
        referrer: &String::from_utf8_lossy(event.referrer),
        agent: &String::from_utf8_lossy(event.agent),
        bot: event.kind == Kind::Bot,
        browser,
        system,
        device,
        country: event.country.as_ref().map_or("", Country::as_str),
        address: address.of(event.address),
    };
    line.serialize(&mut serde_json::Serializer::with_formatter(&mut *out, Inert))
        .expect("strings and numbers can be written to memory");
    out.push(b'\n');
}

fn as_uuid<S: Serializer>(id: &u128, serializer: S) -> Result<S::Ok, S::Error> {
    let mut text = *b"00000000-0000-0000-0000-000000000000";
    for (digit, place) in text.iter_mut().rev().filter(|digit| **digit != b'-').zip(0..32) {
        *digit = b"0123456789abcdef"[(id >> (4 * place)) as usize & 15];
    }
    serializer.serialize_str(str::from_utf8(&text).expect("it is ASCII"))
}

fn or_empty<S: Serializer>(address: &Option<IpAddr>, serializer: S) -> Result<S::Ok, S::Error> {
    match address {
        Some(address) => address.serialize(serializer),
        None => serializer.serialize_str(""),
    }
}

/// A JSON formatter that also escapes characters which control terminals or look like line ends.
struct Inert;

impl Formatter for Inert {
    fn write_string_fragment<W: Write + ?Sized>(
        &mut self,
        out: &mut W,
        text: &str,
    ) -> io::Result<()> {
        if text.bytes().fold(0, u8::max) < 0x7f {
            return out.write_all(text.as_bytes());
        }
        text.chars().try_for_each(|letter| match u32::from(letter) {
            active @ (0x7f..=0x9f | 0x2028..=0x202e | 0x2066..=0x2069) => {
                write!(out, "\\u{active:04x}")
            }
            _ => write!(out, "{letter}"),
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;
    use terse_model::WallTime;
    use terse_protocol::clicks::{Browser, Form, Software, System};

    use super::*;

    fn bot() -> Event<'static> {
        Event {
            at: WallTime(1_896_091_200_007),
            domain: "",
            code: "spring",
            owner: "ada",
            tags: &[],
            referrer: b"",
            agent: b"",
            kind: Kind::Bot,
            country: None,
            address: "203.0.113.9".parse().unwrap(),
        }
    }

    fn written(address: EventAddress, events: &[Event<'_>]) -> String {
        let random = 0x5f0c91d2_7be4_ba36_dc1e_0d4f8a7b3e62;
        let mut out = Vec::new();
        events.iter().for_each(|event| write(event, random, address, &mut out));
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn the_format_is_pinned_and_the_manual_shows_it() {
        const PERSON: &str = r#"{"v":1,"id":"5f0c91d2-7be4-4a36-9c1e-0d4f8a7b3e62","time":1896091200,"ms":7,"domain":"go.example.com","code":"spring","owner":"ada","tags":["sale"],"referrer":"https://news.example/today","agent":"Mozilla/5.0 (Android 15; Mobile; rv:140.0) Gecko/140.0 Firefox/140.0","bot":false,"browser":"Firefox","system":"Android","device":"mobile","country":"DE","address":"203.0.113.0"}"#;
        const BOT: &str = r#"{"v":1,"id":"5f0c91d2-7be4-4a36-9c1e-0d4f8a7b3e62","time":1896091200,"ms":7,"domain":"","code":"spring","owner":"ada","tags":[],"referrer":"","agent":"","bot":true,"browser":"","system":"","device":"","country":"","address":"203.0.113.0"}"#;
        let person = Event {
            domain: "go.example.com",
            tags: &[Tag::parse("sale").unwrap()],
            referrer: b"https://news.example/today",
            agent: b"Mozilla/5.0 (Android 15; Mobile; rv:140.0) Gecko/140.0 Firefox/140.0",
            kind: Kind::Person(Software {
                browser: Browser::named("Firefox").unwrap(),
                system: System::named("Android").unwrap(),
                form: Form::named("mobile").unwrap(),
            }),
            country: Country::parse("DE"),
            ..bot()
        };
        let lines = written(EventAddress::default(), &[person, bot()]);
        assert_eq!(lines, format!("{PERSON}\n{BOT}\n"));
        assert!(include_str!("../../../../docs/operations/events.md").contains(PERSON));
    }

    #[test]
    fn any_bytes_stay_text_on_one_line() {
        let every_byte: Vec<u8> = (0..=255).collect();
        let active = "\"}\n{\\\u{1b}[2J\u{7f}\u{85}\u{9b}\u{2028}\u{202e}\u{2066}é😀";
        let event = Event { referrer: &every_byte, agent: active.as_bytes(), ..bot() };
        let line = written(EventAddress::Full, &[event]);
        let bare = line.chars().filter(|letter| !matches!(letter, ' '..='~' | '\u{fffd}'));
        assert_eq!(bare.collect::<String>(), "é😀\n");
        let read: Value = serde_json::from_str(&line).unwrap();
        assert_eq!(read["agent"], active);
        assert_eq!(read["referrer"], *String::from_utf8_lossy(&every_byte));
    }

    #[test]
    fn an_address_is_cut_as_asked() {
        for (kept, whole, expected) in [
            (EventAddress::Truncated, "203.0.113.255", "203.0.113.0"),
            (EventAddress::Truncated, "::ffff:203.0.113.9", "203.0.113.0"),
            (EventAddress::Truncated, "2001:db8:ffff:ffff::7", "2001:db8:ffff::"),
            (EventAddress::Full, "2001:db8:ffff:ffff::7", "2001:db8:ffff:ffff::7"),
            (EventAddress::None, "203.0.113.9", ""),
        ] {
            let line = written(kept, &[Event { address: whole.parse().unwrap(), ..bot() }]);
            assert_eq!(serde_json::from_str::<Value>(&line).unwrap()["address"], expected);
        }
    }
}

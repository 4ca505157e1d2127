//! Keys, in pairs that careless storage would confuse.

use super::dice::Dice;
use super::time::stamps;

const BASES: &[&str] = &[
    "user",
    "alice@example.com",
    "10.0.0.1",
    "/api/v1/login",
    "k",
    "2001:db8::1",
    "tenant:42",
    "Zo\u{eb}",
    "7",
    "\u{65e5}\u{672c}",
];

pub(super) const SEPARATORS: &[&str] =
    &[":", "#", "/", "_", "-", ".", "|", " ", "\0", ",", "\n", "\t", ";", "=", "&", "+", "@", "::", "\\"];

/// What storage keeps beside a counter, or in place of a field.
#[rustfmt::skip]
pub(super) const SIDECARS: &[&str] = &[
    "count", "reset", "ts", "expires", "lock", "ttl", "0", "1", "perMin", "perHour", "start", "exp", "expiry", "end", "window",
    "meta", "hits", "time",
];

/// Lengths at which keys get cut: small buffers, columns, and the limits of well-known backends.
const LENGTHS: &[usize] = &[300, 12, 20, 40, 70, 140, 260, 520, 1_030, 2_100, 4_200, 8_300];
/// Past a 16-bit length.
pub(super) const LONGEST: usize = 66_000;

/// Spellings that some folding, escaping, parsing or weak hash makes one.
#[rustfmt::skip]
pub(super) const LOOKALIKES: &[(&str, &str)] = &[
    // Case, by ASCII's rules and by Unicode's.
    ("a", "A"), ("\u{e9}", "\u{c9}"), ("stra\u{df}e", "strasse"), ("\u{131}", "i"), ("\u{212a}", "K"), ("\u{3c3}", "\u{3c2}"),
    ("\u{436}", "\u{416}"), ("\u{130}", "i\u{307}"), ("dead:beef", "DEAD:BEEF"),
    // Normal forms, widths and accents.
    ("\u{e9}", "e\u{301}"), ("\u{fb01}", "fi"), ("\u{ff41}", "a"), ("\u{e9}", "e"), ("\u{d55c}", "\u{1112}\u{1161}\u{11ab}"),
    // Encodings that lose characters: to `?`, to their low byte, to their first surrogate, to nothing.
    ("\u{4e00}", "\u{4e8c}"), ("\u{4e00}", "?"), ("\u{161}", "a"), ("\u{1f600}", "\u{1f601}"), ("\u{1f600}", "\u{fffd}"),
    ("\u{1f600}", "\u{f600}"), ("a\u{200b}", "a"), ("\u{feff}a", "a"), ("\u{e9}", "\u{c3}\u{a9}"), ("a\u{1}", "a\u{2}"),
    // White space and C strings.
    ("a ", "a"), (" a", "a"), ("a\n", "a"), ("a\r\nb", "a\nb"), ("a  b", "a b"), ("a\u{a0}b", "a b"), ("a\u{2028}b", "a\nb"),
    ("a\0", "a"), ("a\0b", "a\0c"), ("a\0b", "ab"), ("", " "), ("", "\0"),
    // Escapes that are not themselves escaped.
    ("a b", "a%20b"), ("a b", "a+b"), ("a:b", "a%3Ab"), ("a/b", "a%2Fb"), ("a#b", "a%23b"), ("a%b", "a%25b"), ("a:b", "a\\:b"),
    ("a\nb", "a\\nb"), ("a\\b", "a\\\\b"), ("a'b", "a''b"), ("a\"b", "a\\\"b"), ("a&b", "a&amp;b"), ("\"a\"", "a"), ("\u{e9}", "\\u00e9"),
    // Patterns, paths and hash tags.
    ("a*", "ab"), ("a?", "ab"), ("a%", "ab"), ("a_", "ab"), ("a.", "ab"), ("[a]", "a"), ("{a}", "a"), ("a/", "a"), ("a//b", "a/b"),
    ("x/../a", "a"), ("./a", "a"), ("a?x=1", "a?x=2"), ("a#1", "a#2"), ("/a", "a"), ("a.com.", "a.com"), ("www.a.com", "a.com"),
    ("http://a", "https://a"), ("a+1@b.c", "a@b.c"), ("a.b@gmail.com", "ab@gmail.com"), ("x{a}", "y{a}"), ("<b>a</b>", "a"), (".", ".."),
    // Numbers and addresses.
    ("1", "01"), ("1", "1.0"), ("1", "+1"), ("1000", "1e3"), ("16", "0x10"), ("0", "-0"), ("0", ""), ("1", "true"), ("1a", "1b"),
    ("9007199254740992", "9007199254740993"), ("1", "4294967297"), ("1", "18446744073709551617"), ("0e1", "0e2"), ("1", "\u{661}"),
    ("::1", "0:0:0:0:0:0:0:1"), ("10.0.0.1", "::ffff:10.0.0.1"), ("10.0.0.1", "10.0.0.2"), ("10.0.0.1:80", "10.0.0.1:81"),
    ("1.11.1.1", "11.1.1.1"), ("2001:db8::1", "2001:db8::2"), ("10.0.0.1", "010.0.0.1"), ("10.0.0.1", "167772161"),
    ("1", "-1"), ("1", "1.5"), ("0.1", "0.10"), ("1", "257"), ("1", "65537"), ("16777216", "16777217"), ("1e999", "2e999"),
    ("1,000", "1_000"), ("0", "false"), ("[1, 2]", "[1,2]"), ("2027-01-02", "2027-1-2"),
    // Sums, the 31 and 33 polynomials, CRC-32 and 32-bit FNV-1a.
    ("ab", "ba"), ("ad", "bc"), ("Aa", "BB"), ("Ab", "BA"), ("plumless", "buckeroo"), ("costarring", "liquid"),
    // FNV-1, the 33 polynomial with exclusive or, Adler-32 and Fletcher, and bytes that cancel out.
    ("creamwove", "quists"), ("playwright", "snush"), ("aca", "bab"), ("aab", "ccb"),
    // Names that languages and databases give a meaning.
    ("__proto__", "constructor"), ("toString", "hasOwnProperty"), ("length", "size"), ("null", "undefined"), ("None", "nil"),
    ("NaN", "Infinity"), ("", "default"), ("", "null"), ("$where", "a.b"), ("%s%n", "{0}"), ("'; --", "\"); --"), ("$1", "$&"),
    ("valueOf", "prototype"), ("global", "unknown"), ("*", "**"), ("%", "_"), ("(", "["), ("\\", "$"), ("[object Object]", "{}"),
];

fn lookalike(nth: usize) -> [String; 2] {
    let (one, other) = LOOKALIKES[nth % LOOKALIKES.len()];
    [one.into(), other.into()]
}

/// What the keys of a case may be built around.
#[derive(Clone, Copy)]
pub(super) struct Context {
    pub(super) now: u64,
    pub(super) window_ms: u64,
    pub(super) key_max_bytes: Option<u64>,
}

pub(super) fn related_pair(dice: &mut Dice<'_>, context: Context) -> [String; 2] {
    let (kind, base) = (dice.below(16), dice.pick(BASES));
    match kind {
        0..=4 => lookalike(dice.below(LOOKALIKES.len())),
        5 => lookalike(dice.below(LOOKALIKES.len())).map(|key| format!("{base}{key}")),
        6..=9 => {
            let length = if dice.chance(6) { LONGEST } else { dice.pick(LENGTHS) };
            long_pair(
                dice.below(4),
                length,
                dice.pick(&["x", "x", "\u{e9}", "\u{1f600}"]),
                context.key_max_bytes,
            )
        }
        10 | 11 => {
            let other = if dice.chance(64) { "" } else { dice.pick(SEPARATORS) };
            [format!("{base}{}1", dice.pick(SEPARATORS)), format!("{base}{other}1")]
        }
        12 => [base.into(), format!("{base}{}{}", dice.pick(&SEPARATORS[..7]), dice.pick(SIDECARS))],
        13 => [
            base.into(),
            format!(
                "{}{}{base}",
                dice.pick(&["RL", "rl", "perMin", "rate", base]),
                dice.pick(&SEPARATORS[..4])
            ),
        ],
        14 => {
            let (stamp, separator) = (
                dice.pick(&stamps(context.now, context.window_ms)),
                dice.pick(&[":", "", "#", "/", "_", "-", "|"]),
            );
            [
                base.into(),
                if dice.chance(128) {
                    format!("{stamp}{separator}{base}")
                } else {
                    format!("{base}{separator}{stamp}")
                },
            ]
        }
        _ => match context.key_max_bytes.filter(|&most| most <= LONGEST as u64) {
            // On the limit and past it, and past it in bytes though not in characters.
            Some(most) if dice.chance(128) => {
                ["x".repeat(most as usize), "x".repeat(most as usize + 1 + dice.pick(&[0, 7, 3_000]))]
            }
            Some(most) => ["\u{e9}".repeat(most as usize / 2 + 1), "\u{e9}".repeat(most as usize / 2 + 2)],
            None => [base.into(), base.repeat(2)],
        },
    }
}

/// Two long keys that differ only at the end, at the start, in the middle, or in length.
pub(super) fn long_pair(
    difference: usize,
    length: usize,
    filler: &str,
    key_max_bytes: Option<u64>,
) -> [String; 2] {
    let length = key_max_bytes.map_or(length, |most| length.min(most as usize));
    let fillers = length.saturating_sub(1) / filler.len();
    let spell = |mark: &str| match difference {
        0 => filler.repeat(fillers) + mark,
        1 => mark.to_owned() + &filler.repeat(fillers),
        2 => filler.repeat(fillers / 2) + mark + &filler.repeat(fillers - fillers / 2),
        _ => filler.repeat(fillers) + if mark == "a" { "" } else { "x" },
    };
    [spell("a"), spell("b")]
}

//! What the server says of its own commands: their flags, and where their keys are.

use std::collections::HashMap;

use super::command::number;
use super::reply::Value;
use crate::Access;

/// Handshakes and housekeeping, by command or by `command|subcommand`. They pass the gate unseen.
const HOUSEKEEPING: &[&str] = &[
    "asking",
    "auth",
    "client",
    "cluster|info",
    "cluster|keyslot",
    "cluster|myid",
    "cluster|myshardid",
    "cluster|nodes",
    "cluster|shards",
    "cluster|slots",
    "command",
    "config|get",
    "discard",
    "function",
    "hello",
    "info",
    "multi",
    "ping",
    "quit",
    "readonly",
    "readwrite",
    "reset",
    "script|exists",
    "script|load",
    "select",
    "unwatch",
];

/// No flag marks these, but they would stall the engine or change keys with no notification.
const UNSUPPORTED: &[&str] =
    &["client|reply", "client|tracking", "script|debug", "swapdb", "wait", "waitaof"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Treatment {
    Housekeeping,
    Gated(Access),
    /// It never reaches the server, and this is the error that it gets.
    Refused(&'static str),
}

pub(super) struct Listing {
    pub(super) treatment: Treatment,
    /// `None` where only the server can find the keys.
    key_specs: Option<Vec<KeySpec>>,
}

/// One run of keys, as offsets from the argument at `begin`.
enum KeySpec {
    /// A negative `last` counts from the end of the command.
    Range { begin: usize, last: isize, step: usize },
    /// An argument says how many there are.
    Counted { begin: usize, count_at: usize, first: usize, step: usize },
}

pub(super) struct Catalog(HashMap<String, Listing>);

/// The server rejects a command that it did not list.
static UNKNOWN: Listing = Listing { treatment: Treatment::Gated(Access::Read), key_specs: Some(Vec::new()) };

impl Catalog {
    /// From the reply to `COMMAND`.
    pub(super) fn new(commands: &Value) -> Self {
        let all = commands.items().iter().flat_map(|it| std::iter::once(it).chain(it.item(9).items()));
        Self(all.map(|info| (info.item(0).text().to_ascii_lowercase(), Listing::new(info))).collect())
    }

    /// The listing of a command or its subcommand, and the name that it is listed under.
    pub(super) fn look_up(&self, words: &[Vec<u8>]) -> (&str, &Listing) {
        let lower =
            |word: &Vec<u8>| String::from_utf8_lossy(&word[..word.len().min(64)]).to_ascii_lowercase();
        let name = words.first().map(lower).unwrap_or_default();
        let subcommand =
            words.get(1).and_then(|word| self.0.get_key_value(&format!("{name}|{}", lower(word))));
        subcommand.or_else(|| self.0.get_key_value(&name)).map_or(("", &UNKNOWN), |(name, it)| (name, it))
    }
}

impl Listing {
    fn new(info: &Value) -> Self {
        Self {
            treatment: treatment(info),
            key_specs: info.item(8).items().iter().map(KeySpec::new).collect(),
        }
    }

    /// The keys among `words`, or `None` if the server has to be asked.
    pub(super) fn keys(&self, words: &[Vec<u8>]) -> Option<Vec<Vec<u8>>> {
        let specs = self.key_specs.as_ref()?;
        Some(specs.iter().filter_map(|spec| spec.find(words)).flatten().cloned().collect())
    }
}

fn treatment(info: &Value) -> Treatment {
    let name = info.item(0).text();
    let family = name.split('|').next().unwrap_or(name);
    let (flags, categories) = (info.item(2).items(), info.item(6).items());
    let has = |wanted: &str| flags.iter().chain(categories).any(|mark| mark.text() == wanted);
    if HOUSEKEEPING.contains(&name) {
        Treatment::Housekeeping
    } else if has("blocking") || has("@blocking") {
        Treatment::Refused("ERR ratetwin's Redis does not run blocking commands")
    } else if has("pubsub") {
        Treatment::Refused("ERR ratetwin's Redis does not run pub/sub commands")
    } else if has("admin") || UNSUPPORTED.contains(&name) {
        Treatment::Refused(
            "ERR ratetwin's Redis does not run commands that control the server or its replies",
        )
    } else if HOUSEKEEPING.contains(&family) {
        Treatment::Housekeeping
    } else if has("write") || (has("@scripting") && !has("readonly")) {
        Treatment::Gated(Access::Write)
    } else {
        Treatment::Gated(Access::Read)
    }
}

impl KeySpec {
    fn new(spec: &Value) -> Option<Self> {
        let (search, find) = (spec.field("begin_search").field("spec"), spec.field("find_keys"));
        let begin = usize::try_from(search.field("index").integer()?).ok()?;
        let signed = |name| isize::try_from(find.field("spec").field(name).integer()?).ok();
        let unsigned = |name| usize::try_from(signed(name)?).ok();
        let step = unsigned("keystep").filter(|&step| step > 0)?;
        match find.field("type").text() {
            "range" if unsigned("limit")? <= 1 => Some(Self::Range { begin, last: signed("lastkey")?, step }),
            "keynum" => Some(Self::Counted {
                begin,
                count_at: unsigned("keynumidx")?,
                first: unsigned("firstkey")?,
                step,
            }),
            _ => None,
        }
    }

    /// `None` for a command of the wrong shape, which the server will reject.
    fn find<'a>(&self, words: &'a [Vec<u8>]) -> Option<impl Iterator<Item = &'a Vec<u8>> + use<'a>> {
        let (run, step) = match *self {
            Self::Range { begin, last, step } => {
                let base = if last < 0 { words.len() } else { begin };
                (begin..base.checked_add_signed(last)? + 1, step)
            }
            Self::Counted { begin, count_at, first, step } => {
                let count: usize = number(words.get(begin + count_at)?)?;
                (begin + first..count.checked_mul(step)?.checked_add(begin + first)?, step)
            }
        };
        Some(words.get(run)?.iter().step_by(step))
    }
}

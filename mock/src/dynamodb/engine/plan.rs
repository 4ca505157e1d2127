//! The update and condition expressions that counters are made of: top-level attributes and integers.
//!
//! This validates nothing, and is given only expressions that dynoxide has accepted. `None` always means
//! that the matter is beyond it.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use dynoxide::{AttributeValue, Item};

pub(super) type Names<'a> = BTreeMap<&'a str, &'a str>;
pub(super) type Values<'a> = BTreeMap<&'a str, Integer>;

/// A number in the wire's form that is an integer, spelt as DynamoDB would store it.
#[derive(Clone, Copy, serde::Deserialize)]
#[serde(try_from = "WireNumber")]
pub(super) struct Integer(i128);

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct WireNumber {
    #[serde(rename = "N")]
    text: String,
}

impl TryFrom<WireNumber> for Integer {
    type Error = &'static str;

    fn try_from(WireNumber { text }: WireNumber) -> Result<Self, Self::Error> {
        parse(&text).filter(|number| number.to_string() == text).map(Self).ok_or("not plain")
    }
}

/// An integer of up to 64 bits and a sign, so that no sum comes near DynamoDB's 38 digits.
fn parse(text: &str) -> Option<i128> {
    text.parse().ok().filter(|number: &i128| number.unsigned_abs() <= u64::MAX.into())
}

enum Operand {
    Value(String),
    Attribute(String),
    /// `if_not_exists(attribute, :value)`.
    AttributeOr(String, String),
    AttributeOrZero(String),
}

enum Test {
    Exists(String, bool),
    /// Holds if the attribute stands to the value in one of these orders.
    Compares(String, &'static [Ordering], String),
}

/// An attribute, and the signed operands whose sum it becomes.
type Assignment = (String, Vec<(i128, Operand)>);

pub(super) struct Plan {
    /// Alternatives, each of tests that must all hold.
    condition: Vec<Vec<Test>>,
    assignments: Vec<Assignment>,
}

/// Calls `read` with an expression's words. It is enough that operators are usually spaced.
fn with_words<T>(expression: &str, read: impl FnOnce(&[&str]) -> T) -> T {
    let spaced = expression.replace('(', " ( ").replace(')', " ) ").replace(',', " , ");
    read(&spaced.split_whitespace().collect::<Vec<_>>())
}

fn is_identifier(word: &str) -> bool {
    !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

fn attribute(word: &str, names: &Names) -> Option<String> {
    if is_identifier(word) { Some(word) } else { names.get(word).copied() }.map(str::to_owned)
}

fn placeholder(word: &str) -> Option<String> {
    word.strip_prefix(':').is_some_and(is_identifier).then(|| word.to_owned())
}

fn test(words: &[&str], names: &Names) -> Option<Test> {
    use Ordering::{Equal, Greater, Less};
    let (name, orders, value): (_, &[Ordering], _) = match *words {
        ["attribute_exists", "(", name, ")"] => return Some(Test::Exists(attribute(name, names)?, true)),
        ["attribute_not_exists", "(", name, ")"] => {
            return Some(Test::Exists(attribute(name, names)?, false));
        }
        [name, "<", value] => (name, &[Less], value),
        [name, "<=", value] => (name, &[Less, Equal], value),
        [name, "=", value] => (name, &[Equal], value),
        [name, ">=", value] => (name, &[Equal, Greater], value),
        [name, ">", value] => (name, &[Greater], value),
        _ => return None,
    };
    Some(Test::Compares(attribute(name, names)?, orders, placeholder(value)?))
}

/// Takes one operand off the front of `words`.
fn operand(words: &mut &[&str], names: &Names) -> Option<Operand> {
    if let ["if_not_exists", "(", name, ",", value, ")", ref rest @ ..] = **words {
        *words = rest;
        return Some(Operand::AttributeOr(attribute(name, names)?, placeholder(value)?));
    }
    let word = words.split_off_first()?;
    placeholder(word).map(Operand::Value).or_else(|| attribute(word, names).map(Operand::Attribute))
}

fn assignments(mut words: &[&str], names: &Names) -> Option<Vec<Assignment>> {
    let (mut found, mut clause) = (Vec::new(), "");
    while let Some(&opener) = words.split_off_first() {
        clause = if opener == "," { clause } else { opener };
        let name = attribute(words.split_off_first()?, names)?;
        let mut sum = match clause {
            "ADD" => vec![(1, Operand::AttributeOrZero(name.clone()))],
            "SET" if *words.split_off_first()? == "=" => Vec::new(),
            _ => return None,
        };
        sum.push((1, operand(&mut words, names)?));
        if let [sign @ ("+" | "-"), ref rest @ ..] = *words {
            words = rest;
            sum.push((if sign == "+" { 1 } else { -1 }, operand(&mut words, names)?));
        }
        found.push((name, sum));
    }
    Some(found)
}

/// The attribute's value, or `Some(None)` if it is absent.
fn integer(item: Option<&Item>, name: &str) -> Option<Option<i128>> {
    match item.and_then(|item| item.get(name)) {
        None => Some(None),
        Some(AttributeValue::N(text)) => parse(text).map(Some),
        Some(_) => None,
    }
}

impl Plan {
    pub(super) fn new(update: &str, condition: Option<&str>, names: &Names) -> Option<Self> {
        let all =
            |words: &[&str]| words.split(|&word| word == "AND").map(|words| test(words, names)).collect();
        let any = |words: &[&str]| words.split(|&word| word == "OR").map(all).collect();
        Some(Self {
            condition: condition
                .map_or_else(|| Some(vec![Vec::new()]), |condition| with_words(condition, any))?,
            assignments: with_words(update, |words| assignments(words, names))?,
        })
    }

    pub(super) fn holds(&self, item: Option<&Item>, values: &Values) -> Option<bool> {
        let passes = |test: &Test| match test {
            Test::Exists(name, wanted) => Some(item.is_some_and(|item| item.contains_key(name)) == *wanted),
            Test::Compares(name, orders, value) => {
                let Integer(value) = values.get(value.as_str())?;
                Some(integer(item, name)?.is_some_and(|held| orders.contains(&held.cmp(value))))
            }
        };
        let all = |tests: &Vec<Test>| tests.iter().try_fold(true, |all, test| Some(all & passes(test)?));
        self.condition.iter().try_fold(false, |any, tests| Some(any | all(tests)?))
    }

    /// The attributes that the update sets.
    pub(super) fn updated(&self, item: Option<&Item>, values: &Values) -> Option<Item> {
        let given = |placeholder: &str| values.get(placeholder).map(|value| value.0);
        let value_of = |operand: &Operand| match operand {
            Operand::Value(placeholder) => given(placeholder),
            Operand::Attribute(name) => integer(item, name)?,
            Operand::AttributeOr(name, placeholder) => integer(item, name)?.or(given(placeholder)),
            Operand::AttributeOrZero(name) => integer(item, name)?.or(Some(0)),
        };
        let add = |sum: i128, (sign, operand): &(i128, Operand)| Some(sum + sign * value_of(operand)?);
        self.assignments
            .iter()
            .map(|(name, sum)| {
                Some((name.clone(), AttributeValue::N(sum.iter().try_fold(0, add)?.to_string())))
            })
            .collect()
    }
}

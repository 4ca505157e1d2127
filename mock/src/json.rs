//! Reads the JSON files that people edit, and puts a mistake in their terms.
//!
//! The harness reads scenarios with it. This is not public API.

use serde::de::DeserializeOwned;
use serde_path_to_error::{Path, Segment};

/// What is wrong, and where.
#[derive(Debug)]
pub struct Mistake {
    /// Counted from 1.
    pub line: usize,
    /// Counted from 1.
    pub column: usize,
    /// It can quote the file, control characters included.
    pub cause: String,
    pub(crate) is_syntax: bool,
}

/// What serde expected, and the same in a file's terms.
const TYPES: [(&str, &str); 9] = [
    ("u8", "a whole number from 0 to 255"),
    ("u16", "a whole number"),
    ("u32", "a whole number from 0 to 4294967295"),
    ("a nonzero u32", "a whole number from 1 to 4294967295"),
    ("u64", "a whole number, 0 or more"),
    ("i64", "a whole number"),
    ("f64", "a number"),
    ("a boolean", "true or false"),
    ("a sequence", "a list"),
];

/// Reads a `T`. `units` holds the fields whose names do not give their unit, each with that unit.
pub fn read<T: DeserializeOwned>(bytes: &[u8], units: &[(&str, &str)]) -> Result<T, Mistake> {
    let mut input = serde_json::Deserializer::from_slice(bytes);
    let value = serde_path_to_error::deserialize(&mut input)
        .map_err(|error| mistake(bytes, error.inner(), Some(error.path()), units))?;
    input.end().map_err(|error| mistake(bytes, &error, None, units))?;
    Ok(value)
}

fn mistake(bytes: &[u8], error: &serde_json::Error, path: Option<&Path>, units: &[(&str, &str)]) -> Mistake {
    let (text, line, column) = (error.to_string(), error.line(), error.column());
    let said = text.strip_suffix(&format!(" at line {line} column {column}")).unwrap_or(&text);
    let column = column.max(1);
    let there = bytes.split(|&byte| byte == b'\n').nth(line.saturating_sub(1));
    let there = there.and_then(|line| line.get(column - 1..)).unwrap_or_default();
    let opens_comment = matches!(there, [b'#', ..] | [b'/', b'/' | b'*', ..]);
    let cause = if error.is_syntax() && opens_comment && !said.contains("escape") {
        "this is a comment, and JSON has none; remove it".into()
    } else {
        path.and_then(|path| wrong_value(said, path, units)).unwrap_or_else(|| said.into())
    };
    Mistake { line, column, cause, is_syntax: !error.is_data() }
}

/// `None` if what serde `said` is not about one field's value.
fn wrong_value(said: &str, path: &Path, units: &[(&str, &str)]) -> Option<String> {
    let field = path.iter().rev().find_map(|segment| match segment {
        Segment::Map { key } => Some(key.as_str()),
        _ => None,
    })?;
    let cause = match said {
        // Also what a number or a null gets where a name is due.
        "expected value" | "expected ident" => "this is not a value that it can have".into(),
        _ if said.starts_with("invalid type: unit variant") => {
            r#"this one has settings, so write it as {"NAME": {…}}"#.into()
        }
        _ if said.starts_with("unknown field") => return None,
        _ if ["invalid ", "unknown ", "null ", "number "].iter().any(|start| said.starts_with(start)) => {
            match said.rsplit_once(", expected ") {
                Some((found, expected)) => format!("{found}, expected {}", plainly(expected)),
                None => said.into(),
            }
        }
        _ => return None,
    };
    let unit = match field.rsplit('_').next() {
        Some("ms") => Some("milliseconds"),
        Some("units") => Some("capacity units a second"),
        _ => units.iter().find(|(name, _)| *name == field).map(|&(_, unit)| unit),
    };
    Some(format!("`{path}`{}: {cause}", unit.map(|unit| format!(", in {unit}")).unwrap_or_default()))
}

fn plainly(expected: &str) -> &str {
    let other = if expected.starts_with("struct ") { "an object" } else { expected };
    TYPES.iter().find(|(serdes, _)| *serdes == expected).map_or(other, |(_, plain)| plain)
}

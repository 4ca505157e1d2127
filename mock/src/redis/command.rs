//! Commands as clients write them: arrays of bulk strings, or inline text.

use std::io::Write;

/// The most that one command or one reply may take on the wire.
pub(super) const MAX_BYTES: usize = 64 << 20;
const MAX_ARGUMENTS: usize = 1 << 20;
const MAX_LINE_BYTES: usize = 64 << 10;

/// A command's name, then its arguments.
pub(super) type Words = Vec<Vec<u8>>;

/// Why no command came off the input.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Unparsed {
    Incomplete,
    Invalid(&'static str),
}

/// Takes one command off the front of `input`, and says how long it was. A blank line has no words.
pub(super) fn parse(input: &[u8]) -> Result<(Words, usize), Unparsed> {
    let mut at = 0;
    let first = line(input, &mut at)?;
    let Some(count) = first.strip_prefix(b"*") else { return Ok((split_inline(first)?, at)) };
    let count = number(count)
        .filter(|&count| count <= MAX_ARGUMENTS)
        .ok_or(Unparsed::Invalid("invalid multibulk length; the limit is 1,048,576 arguments"))?;
    let mut words = Vec::new();
    for _ in 0..count {
        let length = line(input, &mut at)?.strip_prefix(b"$").ok_or(Unparsed::Invalid("expected '$'"))?;
        let length = number::<usize>(length)
            .filter(|&length| length <= MAX_BYTES.saturating_sub(at + 2))
            .ok_or(Unparsed::Invalid("invalid bulk length; the limit is 64 MiB a command"))?;
        let word = input.get(at..at + length + 2).ok_or(Unparsed::Incomplete)?;
        words.push(word.strip_suffix(b"\r\n").ok_or(Unparsed::Invalid("expected CRLF after a bulk string"))?);
        at += length + 2;
    }
    Ok((words.into_iter().map(<[u8]>::to_vec).collect(), at))
}

pub(super) fn encode(words: &[impl AsRef<[u8]>], output: &mut Vec<u8>) {
    let _ = write!(output, "*{}\r\n", words.len());
    for word in words.iter().map(AsRef::as_ref) {
        let _ = write!(output, "${}\r\n", word.len());
        output.extend_from_slice(word);
        output.extend_from_slice(b"\r\n");
    }
}

pub(super) fn number<T: std::str::FromStr>(digits: &[u8]) -> Option<T> {
    str::from_utf8(digits).ok()?.parse().ok()
}

fn line<'a>(input: &'a [u8], at: &mut usize) -> Result<&'a [u8], Unparsed> {
    let rest = &input[*at..];
    match rest.iter().take(MAX_LINE_BYTES).position(|&byte| byte == b'\n') {
        Some(end) => {
            *at += end + 1;
            Ok(rest[..end].strip_suffix(b"\r").unwrap_or(&rest[..end]))
        }
        None if rest.len() >= MAX_LINE_BYTES => Err(Unparsed::Invalid("a line is longer than 64 KiB")),
        None => Err(Unparsed::Incomplete),
    }
}

pub(super) fn split_inline(mut rest: &[u8]) -> Result<Words, Unparsed> {
    let mut words = Vec::new();
    loop {
        rest = rest.trim_ascii_start();
        if rest.is_empty() {
            return Ok(words);
        }
        let end = rest.iter().position(|byte| byte.is_ascii_whitespace() || b"\"'".contains(byte));
        let (bare, after) = rest.split_at(end.unwrap_or(rest.len()));
        let mut word = bare.to_vec();
        rest = match after {
            [quote @ (b'"' | b'\''), quoted @ ..] => unquote(*quote, quoted, &mut word)
                .filter(|rest| rest.first().is_none_or(u8::is_ascii_whitespace))
                .ok_or(Unparsed::Invalid("unbalanced quotes in request"))?,
            _ => after,
        };
        words.push(word);
    }
}

/// Adds quoted text to `word`, and returns what follows the closing quote.
fn unquote<'a>(quote: u8, mut rest: &'a [u8], word: &mut Vec<u8>) -> Option<&'a [u8]> {
    let hex = |digit: &u8| char::from(*digit).to_digit(16).map(|value| value as u8);
    loop {
        let (byte, taken) = match (quote, rest) {
            (b'"', [b'\\', b'x', high, low, ..]) if hex(high).and(hex(low)).is_some() => {
                (hex(high)? << 4 | hex(low)?, 4)
            }
            (b'"', [b'\\', escaped, ..]) => {
                let control = b"nrtba".iter().position(|letter| letter == escaped);
                (control.map_or(*escaped, |index| b"\n\r\t\x08\x07"[index]), 2)
            }
            (b'\'', [b'\\', b'\'', ..]) => (b'\'', 2),
            (_, [byte, after @ ..]) if *byte == quote => return Some(after),
            (_, [byte, ..]) => (*byte, 1),
            (_, []) => return None,
        };
        word.push(byte);
        rest = &rest[taken..];
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_parses_back_whole_and_no_part_of_it_does() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let words: Words = (0..random.usize(1..5))
                .map(|_| (0..random.usize(..12)).map(|_| b"\r\n*$1\0\xff"[random.usize(..7)]).collect())
                .collect();
            let mut wire = Vec::new();
            encode(&words, &mut wire);
            let length = wire.len();
            for cut in 0..length {
                assert_eq!(parse(&wire[..cut]), Err(Unparsed::Incomplete));
            }
            wire.extend_from_slice(b"*1\r\n");
            assert_eq!(parse(&wire), Ok((words, length)));
        }
    }

    #[test]
    fn inline_commands_follow_the_quoting_of_redis() {
        let (words, _) = parse(b" SET  \"a\\x00\\n\\\" b\" 'it\\'s' \"\"\n").unwrap();
        assert_eq!(words, [&b"SET"[..], b"a\0\n\" b", b"it's", b""]);
    }

    #[test]
    fn bad_and_oversized_input_is_refused_before_it_has_all_come() {
        let long_line = vec![b'a'; MAX_LINE_BYTES];
        let inputs: [&[u8]; 8] = [
            b"*1048577\r\n",
            b"*1\r\n$67108864\r\n",
            b"*1\r\n$18446744073709551615\r\n",
            b"*1\r\n*1\r\n",
            b"*1\r\n$1\r\nabc",
            b"GET \"a\r\n",
            b"GET 'a'b\r\n",
            &long_line,
        ];
        for input in inputs {
            assert!(matches!(parse(input), Err(Unparsed::Invalid(_))), "{}", input.escape_ascii());
        }
    }
}

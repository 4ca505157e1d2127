//! Replies, in RESP2 or RESP3.

use std::io::{self, BufRead, Read};

use super::command::{MAX_BYTES, number};

const MAX_DEPTH: usize = 128;

/// A reply as it came, and what it means.
pub(super) struct Reply {
    pub(super) wire: Vec<u8>,
    pub(super) value: Value,
}

#[derive(Debug, PartialEq)]
pub(super) enum Value {
    Null,
    Integer(i64),
    /// A string of any kind, or the text of a double, a big number or a boolean.
    Bytes(Vec<u8>),
    Error(Vec<u8>),
    /// An array or a set, or a map's keys and values in turn.
    List(Vec<Value>),
    Push(Vec<Value>),
}

impl Value {
    pub(super) fn items(&self) -> &[Self] {
        if let Self::List(items) = self { items } else { &[] }
    }

    pub(super) fn item(&self, index: usize) -> &Self {
        self.items().get(index).unwrap_or(&Self::Null)
    }

    /// A map's value for `name`.
    pub(super) fn field(&self, name: &str) -> &Self {
        let pair = self.items().chunks_exact(2).find(|pair| pair[0].text() == name);
        pair.map_or(&Self::Null, |pair| &pair[1])
    }

    pub(super) fn bytes(&self) -> &[u8] {
        if let Self::Bytes(bytes) = self { bytes } else { &[] }
    }

    pub(super) fn text(&self) -> &str {
        str::from_utf8(self.bytes()).unwrap_or_default()
    }

    pub(super) fn integer(&self) -> Option<i64> {
        if let Self::Integer(integer) = self { Some(*integer) } else { None }
    }
}

impl Reply {
    /// An error reply. `message` is one line, and starts with its code.
    pub(super) fn error(message: &str) -> Self {
        Self { wire: format!("-{message}\r\n").into_bytes(), value: Value::Error(message.into()) }
    }

    pub(super) fn read(input: &mut impl BufRead) -> io::Result<Self> {
        let mut wire = Vec::new();
        let value = read_value(&mut input.take(MAX_BYTES as u64), &mut wire, 0)?;
        Ok(Self { wire, value })
    }
}

fn read_value<R: BufRead>(input: &mut io::Take<R>, wire: &mut Vec<u8>, depth: usize) -> io::Result<Value> {
    if depth > MAX_DEPTH {
        return Err(invalid("a reply is nested more than 128 deep"));
    }
    let start = wire.len();
    input.read_until(b'\n', wire)?;
    let &[kind, ref header @ .., b'\r', b'\n'] = &wire[start..] else { return Err(cut_short(input)) };
    let not_resp = || invalid("a reply is not RESP");
    let length = match kind {
        b'_' => return Ok(Value::Null),
        b'$' | b'*' if header == b"-1" => return Ok(Value::Null),
        b':' => return number(header).map(Value::Integer).ok_or_else(not_resp),
        b'+' | b',' | b'(' | b'#' => return Ok(Value::Bytes(header.to_vec())),
        b'-' => return Ok(Value::Error(header.to_vec())),
        _ => u64::from(number::<u32>(header).ok_or_else(not_resp)?),
    };
    let mut items =
        |count| (0..count).map(|_| read_value(input, wire, depth + 1)).collect::<io::Result<Vec<_>>>();
    match kind {
        b'*' | b'~' => items(length).map(Value::List),
        b'%' => items(length * 2).map(Value::List),
        b'>' => items(length).map(Value::Push),
        // Attributes come before the value that they describe.
        b'|' => items(length * 2 + 1)?.pop().ok_or_else(not_resp),
        b'$' | b'=' | b'!' => {
            let start = wire.len();
            if input.by_ref().take(length + 2).read_to_end(wire)? as u64 != length + 2 {
                return Err(cut_short(input));
            }
            let bytes = wire[start..wire.len() - 2].to_vec();
            Ok(if kind == b'!' { Value::Error(bytes) } else { Value::Bytes(bytes) })
        }
        _ => Err(not_resp()),
    }
}

fn cut_short<R>(input: &io::Take<R>) -> io::Error {
    if input.limit() == 0 {
        invalid("a reply is longer than 64 MiB")
    } else {
        io::Error::new(io::ErrorKind::UnexpectedEof, "it closed the connection")
    }
}

fn invalid(why: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_reply_is_read_to_its_last_byte_and_no_further() {
        let wire = b"*9\r\n$-1\r\n*-1\r\n_\r\n%1\r\n+a\r\n,1.5\r\n~2\r\n#t\r\n(12\r\n=6\r\ntxt:\r\n\r\n\
                     !3\r\nERR\r\n|1\r\n+ttl\r\n:1\r\n:-7\r\n$0\r\n\r\n";
        let followed = [&wire[..], b"+next\r\n"].concat();
        let reply = Reply::read(&mut &followed[..]).unwrap();
        assert_eq!(reply.wire, wire);
        assert_eq!(reply.value.item(3).field("a").text(), "1.5");
        assert_eq!(reply.value.item(7).integer(), Some(-7));
        for cut in 0..wire.len() {
            assert!(Reply::read(&mut &wire[..cut]).is_err());
        }
    }

    #[test]
    fn depth_and_size_are_bounded() {
        let nested = |depth| format!("{}:1\r\n", "*1\r\n".repeat(depth));
        assert!(Reply::read(&mut nested(MAX_DEPTH).as_bytes()).is_ok());
        let error = Reply::read(&mut nested(MAX_DEPTH + 1).as_bytes()).err().unwrap();
        assert!(error.to_string().contains("nested"));
        let mut endless = io::BufReader::new(b"+".chain(io::repeat(b'a')));
        assert!(Reply::read(&mut endless).err().unwrap().to_string().contains("64 MiB"));
    }
}

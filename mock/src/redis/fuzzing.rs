//! The body of ratetwin's own fuzz target for the Redis proxy. This is not public API.

use super::catalog::Catalog;
use super::command::{Unparsed, encode, parse};
use super::reply::Reply;

/// Reads the bytes as commands, and as a reply. Each ends at one place, however the bytes arrive.
pub fn wire(bytes: &[u8]) {
    let mut rest = bytes;
    while let Ok((words, length)) = parse(rest) {
        for cut in [length / 2, length - 1] {
            assert_eq!(parse(&rest[..cut]), Err(Unparsed::Incomplete));
        }
        let mut forwarded = Vec::new();
        encode(&words, &mut forwarded);
        assert_eq!(parse(&forwarded), Ok((words, forwarded.len())));
        rest = &rest[length..];
    }

    let mut rest = bytes;
    if let Ok(Reply { wire, value }) = Reply::read(&mut rest) {
        assert_eq!([&wire, rest].concat(), bytes);
        assert!(Reply::read(&mut &wire[..wire.len() - 1]).is_err());
        // The reply stands for the server's list of commands, and what follows it for one of them.
        if let Ok((words, _)) = parse(rest) {
            let keys = Catalog::new(&value).look_up(&words).1.keys(&words);
            assert!(keys.iter().flatten().all(|key| words.contains(key)));
        }
    }
}

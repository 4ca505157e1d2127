//! `ratetwin mock`.

use std::io::{BufRead, BufReader, Write, read_to_string};
use std::net::{TcpListener, TcpStream};

use crate::support::Folder;

const FAULTS: &str = r#"{"format": 1,
  "tables": [{"name": "limits", "hash_key": "pk"}],
  "rules": [{"count": 1, "fault": {"throttle": {"exception": "RequestLimitExceeded"}}}]}"#;

fn get_item(address: &str) -> String {
    let body = r#"{"TableName": "limits", "Key": {"pk": {"S": "a"}}}"#;
    let headers = "X-Amz-Target: DynamoDB_20120810.GetItem\r\nConnection: close";
    let mut stream = TcpStream::connect(address).unwrap();
    write!(
        stream,
        "POST / HTTP/1.1\r\nHost: {address}\r\n{headers}\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    )
    .unwrap();
    read_to_string(stream).unwrap()
}

#[test]
fn it_prints_its_url_first_and_serves_the_faults_file() {
    let folder = Folder::new();
    folder.write("faults.json", FAULTS);
    let mut running = folder.start("mock --port 0 --faults faults.json");
    let url = BufReader::new(running.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    assert!(url.starts_with("http://127.0.0.1:"), "{url}");

    let [first, second] = [(); 2].map(|()| get_item(url.trim_start_matches("http://").trim_end_matches('/')));
    assert!(first.starts_with("HTTP/1.1 400") && first.contains("RequestLimitExceeded"), "{first}");
    assert!(second.starts_with("HTTP/1.1 200"), "{second}");
    running.interrupt();
    assert_eq!(running.0.wait().unwrap().code(), Some(0));
}

#[test]
fn a_port_in_use_is_named() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port();
    let ran = Folder::new().run(&format!("mock --port {port}")).exits(2);
    assert!(ran.stderr.contains(&format!("cannot listen on 127.0.0.1:{port}")), "{}", ran.stderr);
}

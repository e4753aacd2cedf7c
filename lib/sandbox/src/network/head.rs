//! The head of an HTTP request.

use std::io::{BufRead, Read, Write};
use std::net::TcpStream;

use anyhow::{Result, bail};

const LONGEST_HEAD: u64 = 64 << 10;
const MOST_HEADERS: usize = 200;

/// These are about one connection, and are not passed on to the next.
const OF_ONE_HOP: [&str; 5] =
    ["connection", "host", "keep-alive", "proxy-authorization", "proxy-connection"];

pub(super) struct Head {
    pub(super) method: String,
    pub(super) target: String,
    /// Each name in lower case, with its value.
    pub(super) headers: Vec<(String, String)>,
}

impl Head {
    pub(super) fn read(client: &mut impl BufRead) -> Result<Self> {
        let mut bytes = Vec::new();
        let mut limited = client.take(LONGEST_HEAD);
        while !bytes.ends_with(b"\n\r\n") && !bytes.ends_with(b"\n\n") {
            if limited.read_until(b'\n', &mut bytes)? == 0 {
                bail!("the request's head is cut short, or too long");
            }
        }
        let mut headers = [httparse::EMPTY_HEADER; MOST_HEADERS];
        let mut request = httparse::Request::new(&mut headers);
        request.parse(&bytes)?;
        let mut head = Self {
            method: request.method.unwrap_or("").into(),
            target: request.path.unwrap_or("").into(),
            headers: Vec::new(),
        };
        for header in request.headers.iter() {
            let name = header.name.to_lowercase();
            if !OF_ONE_HOP.contains(&name.as_str()) {
                head.headers.push((name, String::from_utf8_lossy(header.value).into()));
            }
        }
        Ok(head)
    }

    pub(super) fn header(&self, wanted: &str) -> Option<&str> {
        self.headers.iter().find(|(name, _)| name == wanted).map(|(_, value)| value.as_str())
    }
}

/// The words are in the status line too, since that is all that most programs show of a proxy's answer.
pub(super) fn refuse(mut client: &TcpStream, status: u16, words: &str) -> Result<()> {
    let length = words.len() + 1;
    let answer = format!(
        "HTTP/1.1 {status} {words}\r\nContent-Type: text/plain\r\nContent-Length: {length}\r\n\
         Connection: close\r\n\r\n{words}\n"
    );
    Ok(client.write_all(answer.as_bytes())?)
}

//! The proxy. It decides by a request's host and port, and reads nothing that follows.

use std::io::{BufReader, Write};
use std::net::TcpStream;

use anyhow::Result;
use grid_model::{Address, text};

use super::head::{Head, refuse};
use super::{Network, join, upstream};

impl Network {
    pub(super) fn answer_as_proxy(&self, mut client: TcpStream) -> Result<()> {
        let mut reader = BufReader::new(&client);
        let head = Head::read(&mut reader)?;
        let early_bytes = reader.buffer().to_vec();
        let is_tunnel = head.method == "CONNECT";
        let wanted = if is_tunnel {
            Address::parse(&head.target, 443).map(|address| (address, ""))
        } else if head.target.starts_with("http:") {
            Address::of_url(&head.target)
        } else {
            None
        };
        let Some((address, path)) = wanted else {
            return refuse(&client, 400, "grid's sandbox takes only CONNECT and http:// addresses");
        };
        let rules: Vec<_> = self.rules.iter().filter(|rule| rule.allows(&address)).collect();
        if rules.is_empty() {
            // A full disk must not keep the answer from the client.
            let _ = self.note_denial(&address);
            let words =
                format!("grid's sandbox denies {address}; sandbox.allow in grid.toml can allow it");
            return refuse(&client, 403, &words);
        }
        // Anybody can make a name that fits a pattern lead to this machine.
        let may_be_local = rules.iter().any(|rule| !rule.is_pattern());
        let next_proxy = self.upstream.proxy_for(&address, is_tunnel);
        let connected = match next_proxy {
            Some(proxy) => upstream::connect(&proxy.address, true),
            None => upstream::connect(&address, may_be_local),
        };
        let mut server = match connected {
            Ok(server) => server,
            Err(error) => {
                return refuse(
                    &client,
                    502,
                    &text::one_line(&format!("cannot reach {address}: {error}")),
                );
            }
        };
        if is_tunnel && next_proxy.is_none() {
            client.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n")?;
        } else {
            server.write_all(forwarded(&head, &address, path, next_proxy).as_bytes())?;
        }
        server.write_all(&early_bytes)?;
        // A second request on the connection could ask the next proxy for any host.
        if !is_tunnel && next_proxy.is_some() {
            let length: u64 =
                head.header("content-length").and_then(|it| it.parse().ok()).unwrap_or(0);
            let rest = length.saturating_sub(early_bytes.len() as u64);
            std::io::copy(&mut std::io::Read::take(&client, rest), &mut server)?;
            return Ok(super::pump(&server, &client, 128 << 10)?);
        }
        join(&client, &server)
    }
}

/// The head for the server or for the next proxy. It names only the address that was judged.
fn forwarded(
    head: &Head,
    address: &Address,
    path: &str,
    next_proxy: Option<&upstream::Proxy>,
) -> String {
    let is_tunnel = head.method == "CONNECT";
    let authority = upstream::authority(address);
    let host = if is_tunnel { &authority } else { authority.trim_end_matches(":80") };
    let path = if path.starts_with('/') { path.into() } else { format!("/{path}") };
    let target = match next_proxy {
        Some(_) if is_tunnel => authority.clone(),
        Some(_) => format!("http://{host}{path}"),
        None => path,
    };
    let mut text = format!("{} {target} HTTP/1.1\r\nHost: {host}\r\n", head.method);
    if let Some(login) = next_proxy.and_then(|proxy| proxy.login.as_ref()) {
        text += &format!("Proxy-Authorization: Basic {login}\r\n");
    }
    if !is_tunnel {
        for (name, value) in &head.headers {
            text += &format!("{name}: {value}\r\n");
        }
        text += "Connection: close\r\n";
    }
    text + "\r\n"
}

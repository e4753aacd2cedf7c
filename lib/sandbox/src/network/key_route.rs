//! The way to the model for an agent whose API key stays outside.
//!
//! The agent speaks plain HTTP to its own loopback. Each request goes on to the one address that the
//! settings name, with the key where the placeholder was.

use std::io::{BufReader, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use grid_agents::needs::PLACEHOLDER;
use grid_model::{Address, text};
use ureq::http::Request;
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, SendBody};

use super::head::{Head, refuse};
use super::pump;
use super::upstream::Upstream;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

/// Only in these does the key go out. A server may repeat any other header in its answer.
const KEY_HEADERS: [&str; 4] = ["authorization", "x-api-key", "api-key", "x-goog-api-key"];

pub(crate) struct KeptKey {
    pub(crate) key: String,
    pub(crate) url: String,
}

pub(super) struct KeyRoute {
    kept: KeptKey,
    client: Agent,
}

impl KeyRoute {
    pub(super) fn new(kept: KeptKey, upstream: &Upstream) -> Self {
        #[allow(deprecated, reason = "the other provider, aws-lc, is a large C build")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(provider);
        let address = Address::of_url(&kept.url).map(|(address, _)| address);
        let proxy = address.and_then(|it| upstream.proxy_for(&it, kept.url.starts_with("https:")));
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .proxy(proxy.and_then(|proxy| ureq::Proxy::new(&proxy.url).ok()))
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .http_status_as_error(false)
            .max_redirects(0);
        Self { kept, client: config.build().into() }
    }

    pub(super) fn answer(&self, client: TcpStream) -> Result<()> {
        let mut reader = BufReader::new(&client);
        let head = Head::read(&mut reader)?;
        if head.header("upgrade").is_some() {
            // At this status Codex falls back from a WebSocket to plain requests.
            return refuse(&client, 426, "grid's sandbox passes on only plain requests");
        }
        if head.header("transfer-encoding").is_some() || !head.target.starts_with('/') {
            return refuse(
                &client,
                411,
                "grid's sandbox passes on only requests of a known length",
            );
        }
        let mut request =
            Request::builder().method(&*head.method).uri(self.kept.url.clone() + &head.target);
        for (name, value) in &head.headers {
            if KEY_HEADERS.contains(&name.as_str()) {
                request = request.header(name, value.replace(PLACEHOLDER, &self.kept.key));
            } else {
                request = request.header(name, value);
            }
        }
        let length = head.header("content-length").and_then(|it| it.parse().ok()).unwrap_or(0);
        let mut body = reader.take(length);
        let sent = if length == 0 {
            self.client.run(request.body(())?)
        } else {
            self.client.run(request.body(SendBody::from_reader(&mut body))?)
        };
        let answer = match sent {
            Ok(answer) => answer,
            Err(error) => {
                pump(&mut body, std::io::sink(), 16 << 10)?;
                let words = format!("grid's sandbox cannot reach the model: {error}");
                return refuse(&client, 502, &text::one_line(&words));
            }
        };
        let mut text = format!("HTTP/1.1 {}\r\n", answer.status());
        for (name, value) in answer.headers() {
            if !["connection", "content-length", "keep-alive", "transfer-encoding"]
                .contains(&name.as_str())
            {
                text += &format!("{name}: {}\r\n", String::from_utf8_lossy(value.as_bytes()));
            }
        }
        (&client).write_all(
            format!("{text}Transfer-Encoding: chunked\r\nConnection: close\r\n\r\n").as_bytes(),
        )?;
        // An answer that breaks off gets no last chunk, so the agent does not take it for whole.
        pump(answer.into_body().into_reader(), Chunks(&client), 16 << 10)?;
        Ok((&client).write_all(b"0\r\n\r\n")?)
    }
}

/// Sends each write as one chunk, at once.
struct Chunks<'a>(&'a TcpStream);

impl Write for Chunks<'_> {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0
            .write_all(&[format!("{:x}\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat())?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

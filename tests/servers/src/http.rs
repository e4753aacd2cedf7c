//! A JSON-over-HTTP server with one thread and one request for each connection.
//!
//! It has no pool and no keep-alive, so a client that a test has paused cannot hold up another.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};

use serde_json::Value;

pub struct Request {
    /// The path without its query string.
    pub path: String,
    /// `Null` unless the body is JSON.
    pub body: Value,
    headers: Vec<(String, String)>,
}

impl Request {
    pub fn header(&self, name: &str) -> Option<&str> {
        let mut headers = self.headers.iter();
        let (_, value) = headers.find(|(key, _)| key.eq_ignore_ascii_case(name))?;
        Some(value)
    }

    fn read(mut stream: impl BufRead) -> io::Result<Self> {
        let head = read_head(&mut stream)?;
        let mut headers = [httparse::EMPTY_HEADER; 100];
        let mut parsed = httparse::Request::new(&mut headers);
        parsed.parse(&head).map_err(io::Error::other)?;

        let target = parsed.path.unwrap_or_default();
        let mut request = Self {
            path: target.split('?').next().unwrap_or_default().into(),
            body: Value::Null,
            headers: parsed
                .headers
                .iter()
                .map(|h| (h.name.into(), String::from_utf8_lossy(h.value).into()))
                .collect(),
        };
        let length = request.header("content-length").unwrap_or("0");
        let mut body = vec![0; length.parse().map_err(io::Error::other)?];
        stream.read_exact(&mut body)?;
        request.body = serde_json::from_slice(&body).unwrap_or_default();
        Ok(request)
    }
}

pub struct Response {
    pub status: u16,
    pub content_type: &'static str,
    pub headers: Vec<(&'static str, String)>,
    pub body: String,
}

impl Response {
    pub fn json(status: u16, body: Value) -> Self {
        Self::new(status, "application/json; charset=utf-8", body.to_string())
    }

    pub fn new(status: u16, content_type: &'static str, body: String) -> Self {
        Self { status, content_type, headers: Vec::new(), body }
    }

    pub fn with(mut self, name: &'static str, value: impl ToString) -> Self {
        self.headers.push((name, value.to_string()));
        self
    }

    pub fn write(&self, mut stream: impl Write) -> io::Result<()> {
        // gh quotes the status line in its errors.
        let reason = match self.status {
            200 => "OK",
            401 => "Unauthorized",
            404 => "Not Found",
            502 => "Bad Gateway",
            _ => "Error",
        };
        let headers: String =
            self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let message = format!(
            "HTTP/1.1 {} {reason}\r\n\
             Content-Type: {}\r\n\
             Content-Length: {}\r\n\
             {headers}Connection: close\r\n\r\n{}",
            self.status,
            self.content_type,
            self.body.len(),
            self.body
        );
        stream.write_all(message.as_bytes())
    }
}

pub trait Handler: Send + Sync + 'static {
    fn handle(&self, request: &Request) -> Response;
}

fn answer(handler: &dyn Handler, mut stream: impl Read + Write) -> io::Result<()> {
    let request = Request::read(BufReader::new(&mut stream))?;
    handler.handle(&request).write(stream)
}

/// A request up to its body.
pub fn read_head(stream: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        if stream.read_until(b'\n', &mut head)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(head)
}

enum Address {
    Tcp(SocketAddr),
    Unix(PathBuf),
}

pub struct Server {
    address: Address,
    stopping: Arc<AtomicBool>,
    acceptor: Option<JoinHandle<()>>,
}

impl Server {
    pub fn on_loopback(handler: Arc<dyn Handler>) -> (Self, SocketAddr) {
        Self::raw(move |stream| answer(&*handler, stream))
    }

    /// A server on loopback that deals with each connection itself.
    pub fn raw(
        serve: impl Fn(TcpStream) -> io::Result<()> + Send + Sync + 'static,
    ) -> (Self, SocketAddr) {
        let listener = TcpListener::bind("127.0.0.1:0").expect("bind a loopback port");
        let address = listener.local_addr().expect("read the bound port");
        let accept = move || Ok(listener.accept()?.0);
        (Self::start(Address::Tcp(address), accept, serve), address)
    }

    pub fn on_socket(path: &Path, handler: Arc<dyn Handler>) -> Self {
        let listener = UnixListener::bind(path)
            .unwrap_or_else(|error| panic!("cannot bind {}: {error}", path.display()));
        let accept = move || Ok(listener.accept()?.0);
        Self::start(Address::Unix(path.into()), accept, move |stream| answer(&*handler, stream))
    }

    fn start<S: Read + Write + Send + 'static>(
        address: Address,
        accept: impl Fn() -> io::Result<S> + Send + 'static,
        serve: impl Fn(S) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        let serve = Arc::new(serve);
        let stopping = Arc::new(AtomicBool::new(false));
        let stop = Arc::clone(&stopping);
        let acceptor = thread::spawn(move || {
            while !stop.load(Ordering::SeqCst) {
                let Ok(stream) = accept() else { continue };
                let serve = Arc::clone(&serve);
                // Tests kill clients on purpose, so a broken connection is no failure.
                thread::spawn(move || serve(stream));
            }
        });
        Self { address, stopping, acceptor: Some(acceptor) }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stopping.store(true, Ordering::SeqCst);
        // Only a connection wakes a blocked `accept`.
        let woken = match &self.address {
            Address::Tcp(address) => TcpStream::connect(address).is_ok(),
            Address::Unix(path) => {
                let connected = UnixStream::connect(path).is_ok();
                let _ = std::fs::remove_file(path);
                connected
            }
        };
        if woken && let Some(acceptor) = self.acceptor.take() {
            let _ = acceptor.join();
        }
    }
}

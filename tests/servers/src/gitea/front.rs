//! A reverse proxy for one test. It serves Gitea under a sub-path, counts the requests to the API,
//! and can refuse them, since Gitea leaves rate limits to such a proxy. It can also edit the API's
//! answers, to play another server.

use std::io::{self, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use serde_json::{Value, json};

use crate::http::{Response, Server, read_head};

const SUB_PATH: &str = "/code";

/// Gets the path of a request from `/api/v1` on, and changes its answer.
pub type Edit = Arc<dyn Fn(&str, &mut Value) + Send + Sync>;

#[derive(Default)]
pub struct State {
    pub requests: usize,
    /// The status and headers that every request to the API gets.
    pub refusal: Option<(u16, Vec<(&'static str, String)>)>,
    pub edit: Option<Edit>,
}

pub struct Front {
    /// The host, the port and the sub-path.
    pub place: String,
    pub state: Arc<Mutex<State>>,
    _server: Server,
}

impl Front {
    pub fn start(gitea: SocketAddr) -> Self {
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        let (server, address) = Server::raw(move |client| relay(client, gitea, &shared));
        Self { place: format!("{address}{SUB_PATH}"), state, _server: server }
    }
}

fn relay(mut client: TcpStream, gitea: SocketAddr, state: &Mutex<State>) -> io::Result<()> {
    let mut incoming = BufReader::new(client.try_clone()?);
    let head = String::from_utf8_lossy(&read_head(&mut incoming)?).into_owned();
    let (method, rest) = head.split_once(' ').unwrap_or_default();
    let (rest, refusal) = match rest.strip_prefix(SUB_PATH) {
        Some(rest) if rest.starts_with("/api/") => {
            let mut state = state.lock().unwrap();
            state.requests += 1;
            (rest, state.refusal.clone())
        }
        Some(rest) => (rest, None),
        None => (rest, Some((404, Vec::new()))),
    };
    if let Some((status, headers)) = refusal {
        Response { headers, ..Response::json(status, json!({})) }.write(&client)?;
        // Closing with the request's body unread would reset the connection.
        client.shutdown(Shutdown::Write)?;
        return io::copy(&mut incoming, &mut io::sink()).map(drop);
    }
    let mut server = TcpStream::connect(gitea)?;
    let edit = state.lock().unwrap().edit.clone();
    if let Some(edit) = edit
        && method == "GET"
        && let Some(path) = rest.strip_prefix("/api/v1")
    {
        // An answer to HTTP/1.0 comes in one piece.
        write!(server, "GET {}", rest.replacen("HTTP/1.1", "HTTP/1.0", 1))?;
        let path = path.split([' ', '?']).next().unwrap_or_default();
        return edited(server, |body| edit(path, body))?.write(&client);
    }
    let head = format!("{method} {}\r\nConnection: close\r\n\r\n", rest.trim_end());
    server.write_all(head.as_bytes())?;
    let mut outgoing = server.try_clone()?;
    thread::spawn(move || {
        io::copy(&mut incoming, &mut outgoing).and_then(|_| outgoing.shutdown(Shutdown::Write))
    });
    io::copy(&mut server, &mut client)?;
    client.shutdown(Shutdown::Write)
}

fn edited(mut server: TcpStream, edit: impl FnOnce(&mut Value)) -> io::Result<Response> {
    let mut answer = String::new();
    server.read_to_string(&mut answer)?;
    let (head, body) = answer.split_once("\r\n\r\n").expect("an answer has a head");
    let status = head.split(' ').nth(1).and_then(|status| status.parse().ok());
    let mut body = serde_json::from_str(body).unwrap_or_default();
    edit(&mut body);
    let response = Response::json(status.expect("an answer has a status"), body);
    match head.lines().find_map(|line| line.strip_prefix("X-Total-Count: ")) {
        Some(total) => Ok(response.with("x-total-count", total)),
        None => Ok(response),
    }
}

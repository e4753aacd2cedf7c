//! A client of `grid-sessions serve` that uses only the protocol, and transcripts for it to read.

use std::collections::VecDeque;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use serde_json::{Value, json};

use super::{Station, eventually};

pub(crate) const EXECUTION_VIEW: &str = "agent-session.execution-view.v1";

/// Dropping it closes the server's stdin, and waits for its end.
pub(crate) struct Client {
    server: Child,
    lines: Receiver<String>,
    /// What has come and has not been asked for.
    pub(crate) unread: VecDeque<Value>,
    asked: u64,
}

pub(crate) fn request(id: impl Into<Value>, method: &str, params: Value) -> String {
    let method = format!("harness.v1.{method}");
    format!(
        "{}\n",
        json!({ "jsonrpc": "2.0", "id": id.into(), "method": method, "params": params })
    )
}

impl Client {
    pub(crate) fn of(station: &Station) -> Self {
        Self::running(station, "exec grid-sessions serve --poll-ms 20")
    }

    pub(crate) fn running(station: &Station, script: &str) -> Self {
        let mut server =
            station.command(script).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let ((heard, lines), stdout) =
            (mpsc::channel(), BufReader::new(server.stdout.take().unwrap()));
        std::thread::spawn(move || {
            for line in stdout.lines() {
                if heard.send(line.unwrap()).is_err() {
                    break;
                }
            }
        });
        Self { server, lines, unread: VecDeque::new(), asked: 0 }
    }

    pub(crate) fn pid(&self) -> u32 {
        self.server.id()
    }

    /// Sends a request, and gives its id.
    pub(crate) fn ask(&mut self, method: &str, params: Value) -> u64 {
        self.asked += 1;
        self.server
            .stdin
            .as_ref()
            .unwrap()
            .write_all(request(self.asked, method, params).as_bytes())
            .unwrap();
        self.asked
    }

    /// Takes the first frame of that kind.
    #[track_caller]
    pub(crate) fn frame(&mut self, is_meant: impl Fn(&Value) -> bool) -> Value {
        let mut found = self.unread.iter().position(&is_meant);
        while found.is_none() {
            let Ok(line) = self.lines.recv_timeout(Duration::from_secs(90)) else {
                panic!(
                    "the frame did not come, but these did: {:.8000}",
                    json!(self.unread).to_string()
                )
            };
            self.unread.push_back(serde_json::from_str(&line).unwrap());
            found = self.unread.back().is_some_and(&is_meant).then(|| self.unread.len() - 1);
        }
        self.unread.remove(found.unwrap()).unwrap()
    }

    #[track_caller]
    fn exchange(&mut self, method: &str, params: Value, part: &str) -> Value {
        let id = self.ask(method, params);
        let mut response = self.frame(|frame| frame["id"] == id);
        assert!(response.get(part).is_some(), "no {part} for {method}: {response}");
        response[part].take()
    }

    #[track_caller]
    pub(crate) fn call(&mut self, method: &str, params: Value) -> Value {
        self.exchange(method, params, "result")
    }

    #[track_caller]
    pub(crate) fn fault(&mut self, method: &str, params: Value) -> Value {
        self.exchange(method, params, "error")
    }

    /// The parameters of the next such notification.
    #[track_caller]
    pub(crate) fn notified(&mut self, method: &str) -> Value {
        self.frame(|frame| frame["method"] == format!("harness.v1.{method}"))["params"].take()
    }

    /// The next event of a followed conversation that has a sequence number.
    #[track_caller]
    pub(crate) fn change(&mut self) -> Value {
        self.frame(|frame| frame["params"]["event"]["sequence"].is_u64())["params"]["event"].take()
    }

    /// The next of its other events.
    #[track_caller]
    pub(crate) fn state(&mut self) -> Value {
        self.frame(|frame| frame["params"]["event"]["type"] == "runtime_state")["params"]["event"]
            .take()
    }

    /// The payload of a runtime's next event of that kind.
    #[track_caller]
    pub(crate) fn event(&mut self, kind: &str) -> Value {
        self.frame(|frame| frame["params"]["event"]["kind"] == kind)["params"]["event"]["payload"]
            .take()
    }

    /// The newest conversation's descriptor, once there is one.
    #[track_caller]
    pub(crate) fn newest(&mut self) -> Value {
        let mut newest = Value::Null;
        eventually("a conversation", || {
            newest = self.call("sessions.discover", json!({}))["sessions"][0].clone();
            !newest.is_null()
        });
        newest
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        drop(self.server.stdin.take());
        if !std::thread::panicking() {
            eventually("the server to end", || self.server.try_wait().unwrap().is_some());
        }
    }
}

/// A conversation of Claude Code's, in which the user and the model take turns.
pub(crate) struct Conversation {
    pub(crate) path: PathBuf,
    rows: usize,
}

impl Conversation {
    pub(crate) fn new(station: &Station, id: &str, texts: &[&str]) -> Self {
        let mut conversation =
            Self::at(&station.home.join(format!(".claude/projects/work/{id}.jsonl")));
        conversation.add(texts);
        conversation
    }

    pub(crate) fn at(path: &Path) -> Self {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        Self { path: path.into(), rows: 0 }
    }

    pub(crate) fn add(&mut self, texts: &[&str]) {
        let mut lines = String::new();
        for text in texts {
            let (at, role) = (self.rows, ["user", "assistant"][self.rows % 2]);
            let id = |at: usize| format!("00000000-0000-4000-8000-{at:012}");
            let mut message =
                json!({ "role": role, "content": [{ "type": "text", "text": text }] });
            if role == "assistant" {
                (message["id"], message["model"]) = (format!("msg_{at}").into(), "a-model".into());
                message["usage"] = json!({ "input_tokens": 100, "output_tokens": 20 });
            }
            let row = json!({
                "parentUuid": at.checked_sub(1).map(id), "isSidechain": false, "type": role, "message": message,
                "uuid": id(at), "timestamp": jiff::Timestamp::now(), "cwd": "/work", "gitBranch": "main",
            });
            (lines, self.rows) = (lines + &row.to_string() + "\n", at + 1);
        }
        let mut file = fs::OpenOptions::new().create(true).append(true).open(&self.path).unwrap();
        file.write_all(lines.as_bytes()).unwrap();
    }

    pub(crate) fn locator(&self) -> Value {
        let id = self.path.file_stem().unwrap().to_str();
        json!({ "harness": "claude-code", "session_id": id, "storage": { "kind": "file", "path": self.path } })
    }
}

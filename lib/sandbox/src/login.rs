//! Keeping a sandbox's access token fresh, from a login that stays outside.

use std::fs;
use std::path::PathBuf;
use std::sync::mpsc::Sender;
use std::thread;
use std::time::{Duration, Instant};

use grid_agents::needs::Login;
use grid_sys::relay::FileText;
use grid_sys::{Env, Lock};
use jiff::Timestamp;

use crate::messages::Order;

const LOOK_INTERVAL: Duration = Duration::from_secs(1);
const RENEWAL_INTERVAL: Duration = Duration::from_secs(30);

/// Returns the file that the sandbox starts with, and sends it each later version.
pub(crate) fn keep_fresh(
    login: Box<dyn Login>,
    command: Vec<String>,
    env: Env,
    lock: PathBuf,
    orders: Sender<Order>,
) -> Option<FileText> {
    let mut watched = Watched { login, command, env, lock, given: None, failed_at: None };
    let first = watched.next_version();
    thread::spawn(move || {
        loop {
            thread::sleep(LOOK_INTERVAL);
            if let Some(file) = watched.next_version() {
                let _ = orders.send(Order::Write(file));
            }
        }
    });
    first
}

struct Watched {
    login: Box<dyn Login>,
    command: Vec<String>,
    env: Env,
    /// Held during a renewal, so that the sandboxes of a night ask for one and not for one each.
    lock: PathBuf,
    /// What the sandbox has.
    given: Option<String>,
    failed_at: Option<Instant>,
}

impl Watched {
    fn is_due(&self) -> bool {
        let text = fs::read_to_string(self.login.file()).unwrap_or_default();
        self.login.renewal_time(&text).is_some_and(|time| time <= Timestamp::now())
    }

    /// Has the login renewed if that is due. Returns the sandbox's file if that must change.
    fn next_version(&mut self) -> Option<FileText> {
        if self.is_due() && self.failed_at.is_none_or(|at| at.elapsed() >= RENEWAL_INTERVAL) {
            let _lock = Lock::take(&self.lock);
            if self.is_due() {
                // If this fails, the agent reports the refusal of its old token in its own way.
                let _ = self.login.renew(&self.command, &self.env);
            }
            if self.is_due() {
                self.failed_at = Some(Instant::now());
            }
        }
        let text = fs::read_to_string(self.login.file()).ok()?;
        let version = self.login.for_sandbox(&text)?;
        if self.given.as_ref() == Some(&version) {
            return None;
        }
        self.given = Some(version.clone());
        Some((self.login.file().into(), version))
    }
}

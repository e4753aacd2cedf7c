//! The people's side of `command_forge.sh`.

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};

use grid_model::pr::{CheckState, PrState, Verdict};
use serde_json::{Value, json};

use super::{Forge, Method, Pull, Reviewer, Station, git, merge_into};

pub(crate) struct CommandForge {
    dir: PathBuf,
    remote: PathBuf,
    serial: AtomicU64,
}

/// Gives the station a forge that is a shell script over `$REMOTE`.
pub(crate) fn with_command_forge(station: Station) -> (Station, CommandForge) {
    let (dir, remote) = (station.home.join("forge"), station.remote.clone());
    fs::create_dir(&dir).unwrap();
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/support/command_forge.sh");
    let command = json!(["sh", script, dir, remote]).to_string();
    let station = station.set_text("land.forge", "command").set("land.forge_command", &command);
    (station, CommandForge { dir, remote, serial: AtomicU64::new(1) })
}

impl CommandForge {
    /// The requests so far, oldest first.
    pub(crate) fn asked(&self) -> Vec<Value> {
        let lines = self.read("requests").unwrap_or_default();
        let whole = lines.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        whole.map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Gives this answer to every request, until `lift_limit`.
    pub(crate) fn answer(&self, answer: &str) {
        self.write("answer", answer);
    }

    /// Sets a check with any fields.
    pub(crate) fn put_check(&self, head: &str, check: Value) {
        self.edit(&format!("checks-{head}"), |checks| {
            checks.retain(|other| other["name"] != check["name"]);
            checks.push(check);
        });
    }

    pub(crate) fn require(&self, checks: &[&str]) {
        self.write("required", &json!(checks).to_string());
    }

    fn comment(&self, by: Reviewer, body: &str) -> Value {
        let id = self.serial.fetch_add(1, Ordering::Relaxed).to_string();
        let can_write = by != Reviewer::Stranger;
        json!({ "id": id, "author": by.login(), "can_write": can_write, "body": body })
    }

    fn add_remark(&self, number: u64, remark: &Value) {
        let path = self.dir.join(format!("{number}/comments"));
        let mut file = fs::File::options().append(true).open(path).unwrap();
        file.write_all(format!("{remark}\n").as_bytes()).unwrap();
    }

    fn read(&self, name: &str) -> Option<String> {
        fs::read_to_string(self.dir.join(name)).ok()
    }

    fn pair(&self, name: &str) -> Option<(String, String)> {
        self.read(name)?.trim_end().split_once(' ').map(|(a, b)| (a.into(), b.into()))
    }

    fn write(&self, name: &str, text: &str) {
        grid_sys::store::write_private(&self.dir.join(name), text.as_bytes()).unwrap();
    }

    fn edit(&self, name: &str, change: impl FnOnce(&mut Vec<Value>)) {
        let mut list = self.read(name).map_or(Vec::new(), |it| serde_json::from_str(&it).unwrap());
        change(&mut list);
        self.write(name, &Value::from(list).to_string());
    }

    fn pull(&self, number: u64) -> Option<Pull> {
        let (branch, _) = self.pair(&format!("{number}/opened"))?;
        let (state, head) = match self.pair(&format!("{number}/ended")) {
            Some((state, head)) => (serde_json::from_value(state.into()).unwrap(), head),
            None => {
                let tip = git(&self.remote, &["rev-parse", &format!("refs/heads/{branch}")]);
                (PrState::Open, tip.unwrap())
            }
        };
        Some(Pull { number, branch, head, state })
    }
}

impl Forge for CommandForge {
    fn pulls(&self) -> Vec<Pull> {
        let numbers = (1..).take_while(|number: &u64| self.dir.join(number.to_string()).exists());
        numbers.filter_map(|number| self.pull(number)).collect()
    }

    fn set_check(&self, head: &str, name: &str, state: CheckState, text: &str) {
        self.put_check(head, json!({ "name": name, "state": state, "detail": text }));
    }

    fn review(
        &self,
        number: u64,
        by: Reviewer,
        verdict: Option<Verdict>,
        body: &str,
        comments: &[(&str, u64, &str)],
    ) {
        let comment = |body: &str| self.comment(by, body);
        // The script reads the verdict first, so it never has one without its comments.
        self.edit(&format!("{number}/threads"), |threads| {
            let mut places = Vec::new();
            for place in comments.iter().map(|(path, line, _)| (*path, *line)) {
                if !places.contains(&place) {
                    places.push(place);
                    let own = comments.iter().filter(|it| (it.0, it.1) == place);
                    let own: Vec<_> = own.map(|it| comment(it.2)).collect();
                    threads.push(json!({ "id": own[0]["id"], "path": place.0, "line": place.1, "comments": own }));
                }
            }
        });
        if let Some(verdict) = verdict {
            let mut review = comment(body);
            review["verdict"] = json!(verdict);
            let mut earlier = Vec::new();
            self.edit(&format!("{number}/reviews"), |reviews| {
                earlier.extend(reviews.extract_if(.., |earlier| earlier["author"] == by.login()));
                reviews.push(review.clone());
            });
            for mut remark in earlier {
                if verdict == Verdict::ChangesRequested && remark["verdict"] == review["verdict"] {
                    remark["review"] = true.into();
                    self.add_remark(number, &remark);
                }
            }
        } else {
            let mut remark = comment(body);
            remark["review"] = true.into();
            self.add_remark(number, &remark);
        }
    }

    fn say(&self, number: u64, by: Reviewer, text: &str) {
        self.add_remark(number, &self.comment(by, text));
    }

    fn posted(&self, number: u64) -> Vec<String> {
        let is_post =
            |it: &Value| it["number"] == number && (it["op"] == "comment" || it["op"] == "reply");
        let posts = self.asked().into_iter().filter(is_post);
        posts.map(|post| post["body"].as_str().unwrap().into()).collect()
    }

    fn body(&self, number: u64) -> String {
        let request: Value =
            serde_json::from_str(&self.read(&format!("{number}/body")).unwrap()).unwrap();
        request["body"].as_str().unwrap().into()
    }

    fn edit_body(&self, number: u64, body: &str) {
        self.write(&format!("{number}/body"), &json!({ "body": body }).to_string());
    }

    fn requested(&self, number: u64) -> Vec<String> {
        let requests = self.asked().into_iter().filter(|it| it["number"] == number);
        requests.filter_map(|it| it["login"].as_str().map(String::from)).collect()
    }

    fn dismiss(&self, number: u64, by: Reviewer) {
        self.edit(&format!("{number}/reviews"), |all| all.retain(|it| it["author"] != by.login()));
    }

    fn resolve(&self, number: u64, path: &str, line: u64) {
        self.edit(&format!("{number}/threads"), |threads| {
            threads.retain(|thread| thread["path"] != path || thread["line"] != line);
        });
    }

    fn target(&self, number: u64) -> (String, bool) {
        let (_, base) = self.pair(&format!("{number}/opened")).unwrap();
        (base, self.dir.join(format!("{number}/draft")).exists())
    }

    fn try_merge_by(&self, number: u64, method: Method) -> bool {
        let (_, base) = self.pair(&format!("{number}/opened")).unwrap();
        let head = self.pull(number).unwrap().head;
        let is_merged = merge_into(&self.remote, &base, &head, method);
        if is_merged {
            self.write(&format!("{number}/ended"), &format!("merged {head}\n"));
        }
        is_merged
    }

    fn close(&self, number: u64) {
        let head = self.pull(number).unwrap().head;
        self.write(&format!("{number}/ended"), &format!("closed {head}\n"));
    }

    fn limit(&self, seconds: Option<u64>) {
        let error = json!({ "code": "rate_limited", "retry_after": seconds });
        self.answer(&json!({ "error": error }).to_string());
    }

    fn lift_limit(&self) {
        fs::remove_file(self.dir.join("answer")).unwrap();
    }

    fn requests(&self) -> usize {
        self.asked().len()
    }
}

//! Starting an agent, going on with a conversation, and joining an agent that runs.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};
use grid_model::settings::Ruling;
use grid_model::{Code, text};
use grid_runtime::{Attempt, Liveness, ResidentRequest, Roster};
use grid_station::Station;
use grid_transcripts::{Harness, Query, Registry, View};
use serde_json::{Value, json};

use crate::request::{Open, Policy};
use crate::watch::Feed;
use crate::{Service, lock};

const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum How {
    Start,
    /// Joins the agent that has the conversation, and otherwise starts one with it.
    Resume,
    Join,
}

/// All three can do the same.
pub(crate) fn capabilities(open: &Open) -> Result<Value> {
    let all = "start_session resume_session attach_existing_process send_input stream_events interrupt steer respond_to_requests";
    open.check()?;
    Ok(
        json!({ "harness": open.harness, "capabilities": Value::from_iter(all.split(' ').map(|name| (name, true))) }),
    )
}

impl Open {
    fn check(&self) -> Result<()> {
        let is_given = |name: &&str| self.more.get(*name).is_some_and(|value| *value != json!([]));
        if let Some(name) = ["protocol", "launch", "base_url", "mcp_servers", "approval_policy"]
            .into_iter()
            .find(is_given)
        {
            let hint = "the agent's own settings, and [agent] and [approvals] in grid.toml, say how it runs";
            bail!(Code::Unsupported.error(format!("grid does not take {name}")).hint(hint));
        }
        if self.model.as_ref().is_some_and(|model| model.is_empty() || model.starts_with('-')) {
            bail!(Code::BadUsage.error("model: that is no model's name"));
        }
        Ok(())
    }
}

impl<'a> Service<'a> {
    /// Gives the connection's events and its description, once its agent is ready.
    pub(crate) fn open(&self, how: How, open: &Open) -> Result<(Feed, Value)> {
        open.check()?;
        lock(&self.connections).admit()?;
        let id = match (how, &open.runtime_id) {
            (How::Start, _) => None,
            (_, Some(id)) => Some(&**id),
            (_, None) => bail!(Code::BadUsage.error("params: missing field `runtime_id`")),
        };
        let running = id.map(|id| self.running(open.harness, id)).transpose()?.flatten();
        let is_own = running.is_none();
        let (station, attempt) = match running {
            Some(running) => running,
            None if how == How::Join => bail!(
                Code::NoSession
                    .error("no agent that grid supervises has that conversation")
                    .hint("runtimes.resume starts one")
            ),
            None => self.launch(open, id)?,
        };
        let name = self.connect(station, &attempt, is_own)?;
        let ready = if is_own { attempt.await_ready(PATIENCE) } else { Ok(()) };
        let feed = ready
            .and_then(|()| Feed::of(name.clone(), &attempt, is_own))
            .or_else(|error| self.disconnect(&name).and(Err(error)))?;
        let protocol = match open.harness {
            Harness::ClaudeCode => "stream-json",
            Harness::Codex => "app-server",
            Harness::Pi => "rpc",
        };
        let endpoint = json!({ "kind": "local_process", "pid": attempt.record().pid, "command": attempt.argv(), "protocol": protocol });
        let handle = json!({ "harness": open.harness, "runtime_id": attempt.conversation(), "endpoint": endpoint, "bead": attempt.bead() });
        Ok((feed, json!({ "connection": name, "handle": handle })))
    }

    /// The live attempt that has this conversation, or is of this bead or session.
    fn running(&self, harness: Harness, id: &str) -> Result<Option<(&'a Station, Attempt)>> {
        for station in self.roots.stations() {
            for (session, bead) in Roster(station).open()? {
                let Some(attempt) = Attempt::latest(station, &session)? else { continue };
                let is_named = [session.as_str(), bead.as_str()].contains(&id)
                    || attempt.conversation().as_deref() == Some(id);
                match Some(&attempt)
                    .filter(|_| is_named && attempt.agent() == harness.agent())
                    .map(Attempt::liveness)
                    .transpose()?
                {
                    Some(liveness) if liveness.may_have_owner() => {
                        return Ok(Some((station, attempt)));
                    }
                    Some(Liveness::Orphaned) => bail!(
                        Code::Busy
                            .error(format!("processes of {bead} have outlived their supervisor"))
                            .hint(format!("`grid-spawn stop {bead}` ends them"))
                    ),
                    _ => {}
                }
            }
        }
        Ok(None)
    }

    fn launch(&self, open: &Open, id: Option<&str>) -> Result<(&'a Station, Attempt)> {
        let in_use = self.roots.station.as_ref().filter(|station| station.is_in_use());
        let station = in_use.or(self.roots.apart.as_ref()).ok_or_else(crate::service::no_store)?;
        let earlier = id.map(|id| self.resumable(open.harness, id)).transpose()?;
        let cwd = open.cwd.clone().or_else(|| earlier.as_ref()?.cwd.as_ref().map(PathBuf::from));
        let cwd = cwd.ok_or_else(|| Code::BadUsage.error("params: missing field `cwd`"))?;
        let no_folder = || Code::BadUsage.error(format!("cwd: {} is no folder", cwd.display()));
        let dir = cwd
            .canonicalize()
            .ok()
            .filter(|dir| dir.is_dir() && dir.to_str().is_some())
            .ok_or_else(no_folder)?;

        let mut ruled = station.clone();
        let default = &mut ruled.settings.approvals.default;
        *default = match (open.policy, *default) {
            (Policy::Yolo, None | Some(Ruling::Ask)) => Some(Ruling::Allow),
            (_, set) => set.or(Some(Ruling::Ask)),
        };
        let conversation = earlier
            .as_ref()
            .map(|session| (&*session.session_id, session.usage.unwrap_or_default()));
        let residence = ResidentRequest {
            agent: open.harness.agent(),
            model: open.model.as_deref(),
            dir: &dir,
            conversation,
        };
        Ok((station, grid_runtime::start_resident(&ruled, residence, grid_control::note_session)?))
    }

    /// Two agents that write one transcript would spoil it.
    fn resumable(&self, harness: Harness, id: &str) -> Result<grid_transcripts::Session> {
        let (page, _) = self.page(&Query { harnesses: Some(vec![harness]), ..Query::default() })?;
        let Some(found) =
            page.sessions.iter().find(|one| one.locator.session_id == id && !id.starts_with('-'))
        else {
            bail!(Code::NoSession.error(format!(
                "{} has no conversation {:?}",
                harness.name(),
                text::head(id, 200)
            )));
        };
        if Registry::read(&self.roots.homes).find(harness, id).is_some() {
            bail!(
                Code::Busy
                    .error("an agent that grid does not supervise has that conversation open")
            );
        }
        grid_transcripts::load(&found.locator, View { tail_messages: Some(0), ..View::default() })
    }
}

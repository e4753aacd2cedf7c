//! Telling a pull request what it is owed. The forge is read first, so that nothing is posted twice.

use anyhow::Result;
use grid_forge::{Forge, ThreadReply};
use grid_git::Repo;
use grid_lifecycle::{BeadEvent, BeadRecord, Body, Owed, Reply, TalkEvent};
use grid_model::forge_text::code;
use grid_model::pr::{PrState, Report};
use grid_model::{BeadId, Code, Problem, signature, text};
use grid_station::{Place, Station};
use grid_sys::Lock;

use super::public_text::PublicText;

const MOST_REASON_BYTES: usize = 4000;
/// GitHub takes no longer body or comment.
const MOST_CHARS: usize = 65_000;

struct Poster<'a> {
    station: &'a Station,
    forge: &'a dyn Forge,
    record: &'a BeadRecord,
    number: u64,
}

/// Says what was done.
pub(crate) fn post_what_is_owed(
    station: &Station,
    repo: &Repo,
    forge: &dyn Forge,
    bead: &BeadId,
) -> Result<Vec<String>> {
    let _lock = Lock::take(&station.home.join(format!("locks/{bead}.posting")))?;
    let observed = grid_records::observe(station, bead)?;
    let record = &observed.record;
    let Some(owed) = Owed::of(record, &observed.facts, &station.settings) else {
        return Ok(Vec::new());
    };
    let poster = Poster { station, forge, record, number: owed.number };
    let mut done = Vec::new();
    if let Some(body) = &owed.body {
        done.extend(poster.show_body(body)?);
    }
    if !owed.replies.is_empty() {
        done.extend(poster.reply(owed.replies)?);
    }
    // A person may have landed the work by hand, and the gate is then about to close.
    let is_undecided = record.claim.as_ref().is_some_and(|claim| {
        record.is_landing_done() && claim.decisions.proposed_head.as_deref() != record.pushed_head()
    });
    if let (Some((gate, reason)), false) = (owed.gate, is_undecided) {
        poster.tell_gate(repo, &observed.place, gate, reason)?;
    }
    if owed.needs_reviewers {
        done.extend(poster.ask_reviewers()?);
    }
    Ok(done)
}

/// `None` if the forge lacks the operation.
fn if_supported<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) if Problem::of(&error).code == Code::Unsupported => Ok(None),
        Err(error) => Err(error),
    }
}

/// Whether the forge has answered, and will not do this.
fn is_refusal(error: &anyhow::Error) -> bool {
    matches!(Problem::of(error).code, Code::Unsupported | Code::ForgeFailed | Code::ForgeAuth)
}

fn quote_of(reply: &Reply) -> String {
    let on = reply.ask.path.as_deref().map(|path| format!(", on {}", code(path)));
    format!("> {}{}: {}", reply.ask.author, on.unwrap_or_default(), reply.ask.quote)
}

impl Poster<'_> {
    fn store(&self, event: TalkEvent) -> Result<()> {
        grid_records::update(self.station, &self.record.id, &[BeadEvent::Talk(event)]).map(drop)
    }

    fn report(&self) -> Result<Report> {
        let pr = self.forge.report(&[self.number])?.pop();
        Ok(pr.and_then(|pr| pr.report).unwrap_or_default())
    }

    fn show_body(&self, body: &Body) -> Result<Option<String>> {
        let mut done = None;
        if let Some(current) = if_supported(self.forge.body(self.number))? {
            let wanted = body.merged_into(&current);
            if wanted.chars().count() > MOST_CHARS {
                done =
                    Some("the body of its pull request is too long to be kept up to date".into());
            } else if wanted != current {
                if_supported(self.forge.set_body(self.number, &wanted))?;
            }
        }
        self.store(TalkEvent::BodyShown(body.digest()))?;
        Ok(done)
    }

    /// What cannot go into its thread goes into one comment, with the answers that have no thread.
    fn reply(&self, replies: &[Reply]) -> Result<Option<String>> {
        let mut left = unposted(replies.iter().collect(), &self.report()?);
        let quotes = Vec::from_iter(left.iter().map(|reply| quote_of(reply)));
        let mut in_threads = Vec::new();
        for (Reply { key, ask, text }, quote) in left.iter().zip(&quotes) {
            if let (Some(thread), Some(path)) = (&ask.thread, &ask.path) {
                in_threads.push(ThreadReply { thread, path, quote, text, key });
            }
        }
        if !in_threads.is_empty() {
            match self.forge.reply(self.number, &in_threads) {
                Ok(()) => left.retain(|reply| reply.ask.thread.is_none()),
                Err(error) if is_refusal(&error) => left = unposted(left, &self.report()?),
                Err(error) => return Err(error),
            }
        }
        let mut is_mute = false;
        for some in left.chunks(10) {
            let parts =
                Vec::from_iter(some.iter().map(|it| format!("{}\n\n{}", quote_of(it), it.text)));
            let keys = Vec::from_iter(some.iter().map(|reply| reply.key.as_str()));
            let comment = signature::signed(&parts.join("\n\n"), &keys);
            is_mute |= if_supported(self.forge.comment(self.number, &comment))?.is_none();
        }
        let keys = replies.iter().map(|reply| reply.key.clone()).collect();
        self.store(TalkEvent::Replied { keys, is_mute })?;
        let posted =
            format!("posted {} on its pull request", text::counted(replies.len(), "answer"));
        Ok(if is_mute { None } else { Some(posted) })
    }

    fn tell_gate(&self, repo: &Repo, place: &Place, gate: &BeadId, reason: &str) -> Result<()> {
        let secrets = repo.secrets_at(place)?;
        let public = PublicText::new(self.station, place, |words| secrets.masked(words));
        let reason = public.prose(reason, MOST_REASON_BYTES);
        let quoted: String = reason.lines().map(|line| format!("> {line}\n")).collect();
        let bead = &self.record.id;
        let hold = self.record.claim.as_ref().and_then(|claim| claim.state().hold_cause());
        let is_open = self.record.pr.as_ref().is_some_and(|pr| pr.state == PrState::Open);
        let mut ways = format!("run `grid-beadw gate {bead} --retry`");
        if is_open && hold.is_some_and(|cause| cause.yields_to_reviewer()) {
            ways = format!("write a comment that starts with `/grid`, or {ways}");
        }
        let comment = format!(
            "{bead} waits for a person, at the gate {gate}.\n\n{quoted}\nTo go on, {ways}."
        );
        if_supported(self.forge.comment_once(self.number, &comment))?;
        self.store(TalkEvent::GateTold(gate.clone()))
    }

    /// A forge refuses to ask a pull request's own author, and that keeps nobody else from being asked.
    fn ask_reviewers(&self) -> Result<Vec<String>> {
        let mut refusals = Vec::new();
        for reviewer in &self.station.settings.land.reviewers {
            match self.forge.request_review(self.number, reviewer.trim_start_matches('@')) {
                Ok(()) => {}
                Err(error) if is_refusal(&error) => {
                    refusals.push(format!("{reviewer} could not be asked for a review: {error}"));
                }
                Err(error) => return Err(error),
            }
        }
        self.store(TalkEvent::ReviewersAsked(self.number))?;
        Ok(refusals)
    }
}

/// A thread that has been resolved needs no answer, and would not show one that it has had.
fn unposted<'a>(mut replies: Vec<&'a Reply>, report: &Report) -> Vec<&'a Reply> {
    let in_threads = Vec::from_iter(report.threads.iter().flat_map(|thread| &thread.comments));
    replies.retain(|Reply { key, ask, .. }| {
        let is_resolved = ask.path.is_some() && in_threads.iter().all(|it| it.id != ask.comment);
        !is_resolved && !report.has_own(key)
    });
    replies
}

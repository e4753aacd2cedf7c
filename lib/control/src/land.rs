//! From a worktree to a pull request.

use std::time::Instant;

use anyhow::{Result, bail};
use grid_forge::{Forge, Found, Proposal};
use grid_git::{Committed, Landing, ProposedBranch, Repo, Verification};
use grid_model::pr::Report;
use grid_model::report::{Exit, Land, LandOutcome, Pr, PrState};
use grid_model::settings::Template;
use grid_model::{Code, Job, Problem, template, text};
use grid_station::Station;
use grid_trajectory::{About, Effect, Entry, Kind, Trajectory};
use serde_json::json;

use crate::life::Claim;
use crate::notify;

const TITLE: &str = "{{ bead.title ~ ' (' ~ bead.id ~ ')' if bead.title else bead.id }}";
const MESSAGE: &str = "{{ bead.title or 'Work on ' ~ bead.id }}\n\nBead: {{ bead.id }}\n";
const BODY: &str = "{% if summary %}\n{{ summary }}\n\n{% endif %}\nBead: {{ bead.id }}\n";

/// GitHub's limits.
const TITLE_BYTES: usize = 256;
const BODY_BYTES: usize = 65_000;

/// Commits, verifies, pushes and opens the pull request, or as much of that as is still to do.
pub fn land(station: &Station, job: &mut Job) -> Result<()> {
    let (place, mut land) = (station.place(&job.bead()?)?, Land::default());
    job.set(&land);
    place.ensure_named_by(job)?;
    let repo = Repo::open(station, &place.substation)?;
    let mut landing = repo.landing(&place)?;
    place.set_worktree(job, landing.worktree())?;
    if let (None, Ok(attempt)) = (job.get::<Exit>()?, crate::attempt_of(station, job)) {
        crate::with_attempt(job, &attempt)?;
    }
    let landed = take_steps(station, &repo, &mut landing, job, &mut land);
    land.left_out = landing.left_out().unwrap_or_default();
    job.set(&land);
    if let Some(pr @ Pr { number: Some(number), state: PrState::Open, .. }) = job.get()?
        && station.recall_part::<Pr>(&place.bead)?.is_none_or(|known| known.number != pr.number)
    {
        notify::post(
            station,
            "pr",
            &format!("{}#{number}", place.bead),
            &About::job(job),
            json!(pr),
        );
    }
    let noted = station.remember(&place.bead, |known| {
        known.copy::<Land>(job);
        known.copy::<Pr>(job);
    });
    landed.and(noted)
}

fn take_steps(
    station: &Station,
    repo: &Repo,
    landing: &mut Landing,
    job: &mut Job,
    land: &mut Land,
) -> Result<()> {
    let (settings, branch) = (&station.settings.land, landing.worktree().branch);
    let render = |name, set: &Option<Template>, default| -> Result<String> {
        Ok(text::inert(&template::render(name, set.as_deref().unwrap_or(default), job)?))
    };
    let (title, body) =
        (render("land.title", &settings.title, TITLE)?, render("land.body", &settings.body, BODY)?);
    let Committed { mut head, is_new: committed } =
        landing.commit(|| render("land.commit_message", &settings.commit_message, MESSAGE))?;
    (land.head, land.committed) = (Some(head.clone()), committed);

    let mut standing = landing.remote_branch(&head)?;
    if let Some(rejoined) = landing.rejoin(&standing)? {
        (land.head, standing, head) =
            (Some(rejoined.clone()), landing.remote_branch(&rejoined)?, rejoined);
    }
    land.pushed = standing.is_pushed;
    let (trajectory, about) = (Trajectory::of(station), About::job(job));
    trajectory.acknowledge(
        "push",
        &about,
        land.pushed.into(),
        "the remote was asked for the branch",
    );
    let forge = grid_forge::choose(station, &repo.urls()?)?;
    let claim = Claim::of(station, &job.id()?)?;
    let look = || Proposals::of(repo, forge.as_deref(), &branch, claim.as_ref());
    let mut known = look()?;
    let current = known.open().or(known.found.iter().find(|found| found.head == head));
    // What was known of an earlier commit is not true of this one.
    job.remove::<Pr>();
    current.map(|found| &found.pr).or(known.ended.as_ref()).inspect(|pr| job.set(*pr));
    trajectory.acknowledge(
        "pull_request",
        &about,
        current.is_some().into(),
        "the forge was asked for it",
    );
    // A pull request that has been merged or turned down at this very commit is not made again.
    if known.open().is_none() && current.is_some() {
        land.outcome = LandOutcome::Landed;
        return Ok(());
    }
    if !standing.has_change && !standing.takes_back {
        land.outcome = LandOutcome::NoChange;
        return Ok(());
    }

    known.ensure_not_ended(job)?;
    landing.ensure_pushable(&standing)?;
    land.verify_log = landing.verify_log();
    // Verifying takes long enough for people to act on a branch that they can see.
    if verify(&trajectory, &about, landing, &head)? && standing.is_published() {
        (known, standing) = (look()?, landing.remote_branch(&head)?);
        land.pushed = standing.is_pushed;
        known.ensure_not_ended(job)?;
        landing.ensure_pushable(&standing)?;
    }
    if !land.pushed {
        let detail = json!({ "branch": branch, "head": head });
        trajectory.effect(
            &Effect::new("push", &about),
            detail,
            || landing.push(&standing),
            |()| json!({}),
        )?;
        land.pushed = true;
    }
    let open = known.open();
    if let Some(forge) = forge.as_deref().filter(|_| standing.has_change || open.is_some()) {
        let (title, body) = (text::one_line(&title), text::head(&body, BODY_BYTES));
        let (title, base) = (text::head(&title, TITLE_BYTES), &standing.base.branch);
        let proposal = Proposal {
            branch: &branch,
            base,
            title,
            body,
            draft: settings.draft,
            labels: &settings.labels,
        };
        let (propose, effect) =
            (|| propose(forge, &proposal, open), Effect::new("pull_request", &about));
        let detail = json!({ "branch": branch, "base": base });
        job.set(&if open.is_some() {
            propose()
        } else {
            trajectory.effect(&effect, detail, propose, |pr| json!(pr))
        }?);
    }
    land.outcome = if standing.has_change { LandOutcome::Landed } else { LandOutcome::NoChange };
    Ok(())
}

/// What has been proposed from a branch.
struct Proposals {
    found: Vec<Found>,
    /// The claim's own, if it has been merged or closed and the claim does not know that yet.
    ended: Option<Pr>,
}

impl Proposals {
    fn of(
        repo: &Repo,
        forge: Option<&dyn Forge>,
        branch: &str,
        claim: Option<&Claim>,
    ) -> Result<Self> {
        let found = forge.map(|forge| forge.find(branch)).transpose()?.unwrap_or_default();
        let own = match claim.and_then(|claim| Some((claim.proposed()?, claim.open_pr))) {
            None => None,
            Some((head, _)) if forge.is_none() => repo
                .proposals(
                    &repo.remote_now()?,
                    &[ProposedBranch { name: branch, last_seen: Some(head) }],
                )?
                .pop()
                .flatten(),
            Some((_, number)) => found.iter().find(|found| found.pr.number == number).map(|own| {
                let (head, base) = (own.head.clone(), own.base.clone());
                Pr { report: Some(Report { head, base, ..Report::default() }), ..own.pr.clone() }
            }),
        };
        let mut known = Self { found, ended: None };
        known.ended = own.filter(|own| own.state != PrState::Open && known.open().is_none());
        Ok(known)
    }

    fn open(&self) -> Option<&Found> {
        self.found.iter().find(|found| found.pr.state == PrState::Open)
    }

    fn ensure_not_ended(&self, job: &mut Job) -> Result<()> {
        let Some(pr) = &self.ended else { return Ok(()) };
        job.set(pr);
        bail!(
            Code::PullRequestEnded
                .error(format!("the latest work is not landed, since {}", pr.ending()))
                .hint("its worktree is kept")
        )
    }
}

/// Says whether the command ran.
fn verify(
    trajectory: &Trajectory,
    about: &About,
    landing: &mut Landing,
    head: &str,
) -> Result<bool> {
    let (began, verdict) = (Instant::now(), landing.verify(head));
    let verdict = verdict.map(|verification| verification == Verification::Passed);
    let (outcome, reason) = match verdict.as_ref().map_err(Problem::of) {
        Ok(true) => ("passed", None),
        Err(problem) if problem.code == Code::VerifyFailed => ("failed", Some(problem.message)),
        _ => return verdict,
    };
    let payload = json!({ "outcome": outcome, "reason": reason, "head": head, "duration_ms": began.elapsed().as_millis() as u64 });
    trajectory.append_best_effort([Entry::unique(Kind::Verdict, about, payload)]);
    verdict
}

fn propose(forge: &dyn Forge, proposal: &Proposal, open: Option<&Found>) -> Result<Pr> {
    let found = match open {
        Some(found) => found.clone(),
        None => match forge.open(proposal) {
            Ok(pr) => return Ok(pr),
            // The forge may have made it before it failed.
            Err(error) => {
                let mut known = forge.find(proposal.branch).unwrap_or_default().into_iter();
                known.find(|found| found.pr.state == PrState::Open).ok_or(error)?
            }
        },
    };
    let is_missing =
        |label: &&String| !found.labels.iter().any(|has| has.eq_ignore_ascii_case(label));
    let missing: Vec<_> = proposal.labels.iter().filter(is_missing).cloned().collect();
    if let Some(number) = found.pr.number.filter(|_| !missing.is_empty()) {
        forge.label(number, &missing)?;
    }
    Ok(found.pr)
}

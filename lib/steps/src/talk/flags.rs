//! Finding the changes to tests and checks, by which work can pass that should not.

use anyhow::Result;
use grid_git::{ChangeKind, ChangedFile, Repo};
use grid_lifecycle::{Answered, BeadRecord, RoundCause};
use grid_model::forge_text::code;
use grid_model::text::{self, glob_matches};

const MOST_FLAGS: usize = 12;

const TEST_FOLDERS: &str = "test tests __tests__ spec specs testdata e2e __snapshots__";
const TEST_NAMES: &str = "test_* *_test.* *_tests.* *.test.* *.spec.* *_spec.* test.* tests.* \
    *Test.* *Tests.* *.snap conftest.py";
const CI_PATHS: &str = ".github/workflows/* .github/actions/* .gitea/workflows/* .forgejo/workflows/* \
    .gitlab-ci.yml .circleci/* .buildkite/* .woodpecker* .drone.yml .travis.yml azure-pipelines.yml \
    Jenkinsfile .ci/* ci/* .pre-commit-config.yaml .husky/* .githooks/*";

/// The files that tell each of these programs what to check.
const FILES_OF_PROGRAMS: [(&str, &str); 7] = [
    ("make", "Makefile makefile GNUmakefile"),
    ("just", "justfile Justfile"),
    ("task", "Taskfile.yml"),
    ("npm pnpm yarn bun", "package.json jest.config.* vitest.config.*"),
    ("pytest tox nox", "pytest.ini tox.ini noxfile.py"),
    ("melos", "melos.yaml"),
    ("rake", "Rakefile"),
];

fn matches_any(patterns: &str, name: &str) -> bool {
    patterns.split_whitespace().any(|pattern| glob_matches(pattern, name))
}

/// What the file is to the checks, if anything.
fn role_of(path: &str, verify: &str) -> Option<&'static str> {
    let is_separator = |c: char| c.is_whitespace() || ";&|()<>=\"'".contains(c);
    let words: Vec<&str> =
        verify.split(is_separator).map(|it| it.trim_start_matches("./")).collect();
    let (folders, name) = path.rsplit_once('/').unwrap_or(("", path));
    let steers_verify = FILES_OF_PROGRAMS.iter().any(|(programs, files)| {
        words.iter().any(|word| matches_any(programs, word)) && matches_any(files, path)
    });
    if words.contains(&path) || steers_verify {
        Some("a file that the verify command uses")
    } else if matches_any(CI_PATHS, path) {
        Some("a file of CI or of the hooks")
    } else if matches_any(TEST_NAMES, name)
        || folders.split('/').any(|folder| matches_any(TEST_FOLDERS, &folder.to_lowercase()))
    {
        Some("a test")
    } else {
        None
    }
}

fn verb(kind: ChangeKind) -> &'static str {
    match kind {
        ChangeKind::Added => "adds",
        ChangeKind::Extended => "adds lines to",
        ChangeKind::Edited => "edits",
        ChangeKind::Moved => "moves",
        ChangeKind::Deleted => "deletes",
    }
}

/// The commits on which a check has failed, with what that check was.
fn failures(record: &BeadRecord) -> Vec<(&'static str, &str)> {
    let mut failures = Vec::new();
    for answered in record.claim.iter().flat_map(|claim| &claim.decisions.answered) {
        let Answered::Cause { cause, head } = answered else { continue };
        match cause {
            RoundCause::Verify => failures.push(("the verify command", head.as_str())),
            RoundCause::Check => failures.push(("a check", head.as_str())),
            _ => {}
        }
    }
    failures
}

/// One sentence for each such file, the gravest first.
pub(crate) fn flags(
    repo: &Repo,
    record: &BeadRecord,
    verify: &str,
    base_tip: &str,
    head: &str,
) -> Result<Vec<String>> {
    let own = repo.changed_files(&format!("{base_tip}...{head}"))?;
    let mut flagged: Vec<String> = Vec::new();
    let mut flags = Vec::new();
    let mut flag = |ChangedFile { path, kind }: &ChangedFile, when: &str| {
        if let Some(role) = role_of(path, verify)
            && *kind != ChangeKind::Added
            && !flagged.contains(path)
        {
            flagged.push(path.clone());
            flags.push(format!("It {} {}, {role}{when}.", verb(*kind), code(path)));
        }
    };
    for (check, failed) in failures(record) {
        // A commit that was never pushed may be gone.
        let Ok(own_then) = repo.changed_files(&format!("{base_tip}...{failed}")) else { continue };
        for file in repo.changed_files(&format!("{failed}..{head}"))? {
            // The rest came with the base, or was put back as the base has it.
            let is_own = own.iter().any(|it| it.path == file.path);
            let was_own =
                own_then.iter().any(|it| it.path == file.path && it.kind == ChangeKind::Added);
            if is_own || was_own {
                flag(&file, &format!(", **after {check} had failed**"));
            }
        }
    }
    for kind in [ChangeKind::Deleted, ChangeKind::Edited, ChangeKind::Moved, ChangeKind::Extended] {
        for file in own.iter().filter(|file| file.kind == kind) {
            flag(file, "");
        }
    }
    if flags.len() > MOST_FLAGS {
        let more = flags.drain(MOST_FLAGS..).count();
        flags.push(format!("It changes {} of these kinds.", text::counted(more, "more file")));
    }
    Ok(flags)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tests_ci_and_the_check_itself_are_told_from_other_files() {
        let verify = "sh ./check.sh && make test";
        for (paths, role) in [
            ("check.sh Makefile", "verify"),
            (".github/workflows/ci.yml .husky/pre-commit", "CI"),
            ("a/Tests/x.rs test_a.py a/b_test.go x.spec.ts src/FooTest.java", "a test"),
        ] {
            for path in paths.split(' ') {
                assert!(role_of(path, verify).is_some_and(|it| it.contains(role)), "{path}");
            }
        }
        for path in ["src/latest.rs", "contest/a.py", "package.json", "docs/check.sh"] {
            assert_eq!(role_of(path, verify), None, "{path}");
        }
    }
}

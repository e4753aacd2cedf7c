//! The commands for set-up and verify that a project's own files suggest.

use std::path::Path;

use grid_sys::store;
use serde_json::Value;

#[derive(Default)]
pub(crate) struct Commands {
    pub(crate) setup: Option<String>,
    pub(crate) verify: Option<String>,
}

/// Each lock file of JavaScript, with the command that installs from it.
const INSTALLERS: [(&str, &str); 5] = [
    ("pnpm-lock.yaml", "pnpm install --frozen-lockfile"),
    ("yarn.lock", "yarn install --frozen-lockfile"),
    ("bun.lock", "bun install --frozen-lockfile"),
    ("bun.lockb", "bun install --frozen-lockfile"),
    ("package-lock.json", "npm ci"),
];

/// A file that marks a kind of project, with its set-up and its verify.
const KINDS: [(&str, &str, &str); 9] = [
    ("Cargo.toml", "", "cargo test"),
    ("go.mod", "", "go test ./..."),
    ("uv.lock", "uv sync", "uv run pytest"),
    ("poetry.lock", "poetry install", "poetry run pytest"),
    ("melos.yaml", "melos bootstrap", "melos run test"),
    ("pubspec.yaml", "dart pub get", "dart test"),
    ("gradlew", "", "./gradlew check"),
    ("pom.xml", "", "mvn --batch-mode verify"),
    ("mix.exs", "mix deps.get", "mix test"),
];

/// The files in which pytest finds its settings, each with what marks those there.
const PYTEST_SETTINGS: [(&str, &str); 4] = [
    ("pytest.ini", ""),
    ("pyproject.toml", "[tool.pytest"),
    ("setup.cfg", "[tool:pytest]"),
    ("tox.ini", "[pytest]"),
];

fn of_javascript(root: &Path) -> Option<Commands> {
    let package: Value =
        serde_json::from_str(&store::read_text(&root.join("package.json")).ok()?).ok()?;
    let locked = INSTALLERS.iter().find(|(lock, _)| root.join(lock).exists());
    let setup = locked.map_or("npm install --no-package-lock", |(_, command)| command);
    // `npm init` writes a test that always fails.
    let has_test =
        package["scripts"]["test"].as_str().is_some_and(|it| !it.contains("no test specified"));
    let verify = format!("{} run test", setup.split(' ').next()?);
    Some(Commands { setup: Some(setup.into()), verify: if has_test { Some(verify) } else { None } })
}

fn of_language(root: &Path) -> Option<Commands> {
    let (_, setup, verify) = KINDS.iter().find(|(file, ..)| root.join(file).exists())?;
    let setup = if setup.is_empty() { None } else { Some(setup.to_string()) };
    Some(Commands { setup, verify: Some(verify.to_string()) })
}

fn of_pytest(root: &Path) -> Option<Commands> {
    let is_set_up = PYTEST_SETTINGS.iter().any(|(file, mark)| {
        store::read_text(&root.join(file)).is_ok_and(|settings| settings.contains(mark))
    });
    if is_set_up { Some(Commands { setup: None, verify: Some("pytest".into()) }) } else { None }
}

/// A project's own target for its tests knows better than its language does.
fn own_target(root: &Path) -> Option<String> {
    for (program, file) in [("make", "Makefile"), ("just", "justfile")] {
        let rules = store::read_text(&root.join(file)).unwrap_or_default();
        for target in ["test", "check"] {
            let is_rule =
                |line: &str| line.starts_with(&format!("{target}:")) && !line.contains(":=");
            if rules.lines().any(is_rule) {
                return Some(format!("{program} {target}"));
            }
        }
    }
    None
}

pub(crate) fn commands(root: &Path) -> Commands {
    let javascript = of_javascript(root).unwrap_or_default();
    let other = of_language(root).or_else(|| of_pytest(root)).unwrap_or_default();
    Commands {
        setup: javascript.setup.or(other.setup),
        verify: own_target(root).or(javascript.verify).or(other.verify),
    }
}

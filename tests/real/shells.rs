//! The completions in the real shells, and the man pages in the real formatter.

use grid_sys::program::TOOLS;

use crate::support::Station;

/// A line as typed, and a word that Tab must offer at its end.
const LINES: [(&str, &str); 11] = [
    ("grid tell app-", "app-1"),
    ("grid-land app-", "app-1"),
    ("grid spawn logs app-", "app-1"),
    ("grid do", "doctor"),
    ("grid wor", "worktree"),
    ("grid-worktree restore --li", "--list"),
    ("grid beadw cr", "create"),
    ("grid beadw create --ti", "--title"),
    ("grid-beadw cla", "claim"),
    ("grid-reap app-1 app-2 --dry", "--dry-run"),
    ("grid-spawn run --long", "--long-lived"),
];

fn completes(offers: impl Fn(&str) -> String) {
    let options = TOOLS.map(|tool| (format!("{tool} --hom"), "--home"));
    for (line, word) in LINES.map(|(line, word)| (line.to_owned(), word)).into_iter().chain(options)
    {
        let offered = offers(&line);
        assert!(
            offered.split_whitespace().any(|one| one.trim_end_matches('=') == word),
            "{line}: {offered:?}"
        );
    }
}

#[test]
fn bash_completes_every_tool() {
    let station = Station::new().bead("app-1");
    station.ok("grid completions bash >~/script");
    let tab = r#". ~/script; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
        read -r function _ <<<"$(complete -p "$1" | sed 's/.*-F //')"
        $function "$1" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}""#;
    completes(|line| station.feed(&format!("bash -s -- {line}"), tab).exits(0).stdout);
}

#[test]
fn fish_completes_every_tool() {
    let station = Station::new().bead("app-1");
    station.ok("grid completions fish >~/script");
    completes(|line| {
        station.ok(&format!(r#"fish -N -c 'source ~/script; complete -C "{line}"'"#)).stdout
    });
}

#[test]
fn zsh_completes_every_tool_from_a_file_for_each() {
    let station = Station::new().bead("app-1");
    // zsh completes only in its line editor. There, Return is bound to print the line as it stands.
    let set_up = r#"fpath=(~/functions $fpath); autoload compinit; compinit -u
        show() { print -r -- "$BUFFER" >~/line; exit }; zle -N show; bindkey '^M' show
        ready() { print READY }; zle -N zle-line-init ready"#;
    let script = format!(
        "cat >~/.zshrc; mkdir ~/functions; for tool in {}; do grid completions zsh $tool >~/functions/_$tool; done
        grid completions zsh | zsh -n",
        TOOLS.join(" ")
    );
    station.feed(&script, set_up).exits(0);
    let tab = r#"zmodload zsh/zpty; zpty shell TERM=dumb zsh -d -i; zpty -r shell said '*READY*'
        zpty -wn shell "$1"$'\t\r'; zpty -r shell >/dev/null; cat ~/line; rm ~/line"#;
    completes(|line| station.feed(&format!("zsh -fs -- '{line}'"), tab).exits(0).stdout);
}

#[test]
fn every_man_page_is_formatted_without_a_warning() {
    let (station, folder) = (Station::plain(), concat!(env!("CARGO_MANIFEST_DIR"), "/man"));
    let ran = station
        .ok(&format!("for page in '{folder}'/*; do groff -k -man -Tutf8 -ww -z \"$page\"; done"));
    assert_eq!(ran.stderr, "");
    let shown = |page: &str| station.ok(&format!("MANWIDTH=200 man -l '{folder}/{page}'")).stdout;
    let (whole, settings) = (shown("grid.7"), shown("grid.toml.5"));
    for tool in TOOLS {
        assert!(whole.contains(&format!("{tool}(1)")), "{tool}");
    }
    for key in grid_model::settings::Settings::keys() {
        assert!(settings.lines().any(|line| line.trim().starts_with(&key)), "{key}");
    }
}

//! The secrets in a file such as `.env`, `.npmrc` or `credentials.json`.

use crate::url_login;

/// A setting with one of these in its name holds a secret.
const SECRET_WORDS: [&str; 9] =
    ["KEY", "TOKEN", "SECRET", "PASS", "PWD", "CREDENTIAL", "SALT", "_PW", "_AUTH"];

/// A setting with one of these in its name does not, whatever else the name has.
const PUBLIC_WORDS: [&str; 6] = ["PUBLIC", "PUBLISHABLE", "_FILE", "_PATH", "_NAME", "_HEADER"];

/// What people write where no secret is needed.
const PLACEHOLDERS: [&str; 12] = [
    "admin",
    "changeme",
    "development",
    "example",
    "false",
    "none",
    "password",
    "postgres",
    "root",
    "secret",
    "test",
    "true",
];

/// The texts that would give one of the file's secrets away.
pub fn secrets_in_settings(file: &str) -> Vec<String> {
    let mut secrets = Vec::new();
    for line in file.lines().map(str::trim).filter(|line| !line.starts_with('#')) {
        let line = line.strip_prefix("export ").unwrap_or(line);
        let (name, value) = split_setting(line);
        let name = name.to_uppercase();
        let has_any = |words: &[&str]| words.iter().any(|word| name.contains(word));
        if let Some(password) = url_login::password(value) {
            secrets.extend(telling_text(password, &format!(":{password}@")));
        } else if value.contains("://") {
            let query = value.split_once('?').map_or("", |(_, query)| query);
            secrets.extend(secrets_in_settings(&query.replace('&', "\n")));
        } else if has_any(&PUBLIC_WORDS) || is_a_reference(value) {
            continue;
        } else if has_any(&SECRET_WORDS) {
            secrets.extend(telling_text(value, line));
        } else if looks_random(value) {
            secrets.push(value.into());
        }
    }
    secrets
}

/// Whether a value only says where the secret is: in a file, or in another variable.
fn is_a_reference(value: &str) -> bool {
    let Some(variable) = value.strip_prefix('$') else {
        return value.starts_with('/') && !looks_random(&value.replace(['/', '+'], ""));
    };
    variable.starts_with(['{', '('])
        || variable.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_')
}

/// The name and the value of `a=b`, `a: b` or `"a": "b",`. Any other line is a value with no name.
fn split_setting(line: &str) -> (&str, &str) {
    let separators =
        ["=", ": ", "\":"].iter().filter_map(|mark| Some((line.find(mark)?, mark.len())));
    let Some((at, length)) = separators.min() else { return ("", line) };
    let value = line[at + length..].trim();
    // This is the padding at the end of base64.
    if value.trim_matches('=').is_empty() && at >= 40 {
        return ("", line);
    }
    let value = match value.chars().next() {
        Some(quote @ ('"' | '\'')) => value[1..].split(quote).next(),
        _ => value.split(" #").next(),
    };
    (&line[..at], value.unwrap_or("").trim())
}

/// What to search for to find a secret. A short word could be anything, so it is searched for with
/// what surrounds it.
fn telling_text(secret: &str, in_context: &str) -> Option<String> {
    let is_number = secret.bytes().all(|byte| byte.is_ascii_digit());
    if secret.len() < 4 || PLACEHOLDERS.contains(&secret.to_lowercase().as_str()) {
        None
    } else if secret.len() >= 9 || (secret.len() >= 6 && !is_number) {
        Some(secret.into())
    } else if is_number {
        None
    } else {
        Some(in_context.into())
    }
}

/// Whether a value has a long stretch in which letters and digits are mixed.
fn looks_random(value: &str) -> bool {
    let is_mixed = |run: &str| {
        let digits = run.bytes().filter(u8::is_ascii_digit).count();
        run.len() >= 20 && digits >= 2 && digits < run.len()
    };
    !value.contains(' ') && value.split(|c: char| !c.is_ascii_alphanumeric()).any(is_mixed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_found_in_the_forms_that_people_write() {
        for (line, expected) in [
            ("DB_PASSWORD=hunter2", "hunter2"),
            ("export api_key = \"a b#c-d\" # mine\r", "a b#c-d"),
            ("SMTP_PASS=tiger # short", "SMTP_PASS=tiger # short"),
            ("DATABASE_URL=postgres://app:s3cr3t-x@db/app", "s3cr3t-x"),
            ("  \"client_secret\":\"Zx-81-kq\",", "Zx-81-kq"),
            ("DB_PASSWORD=$ecr3t-x9", "$ecr3t-x9"),
            ("DB_PASSWORD=sunshine", "sunshine"),
            ("HOOK=https://example.invalid/h?a=b&token=abc-123", "abc-123"),
            ("AWS_SECRET=/K7MDENG/bPxRfiCY+q3Zt8", "/K7MDENG/bPxRfiCY+q3Zt8"),
            ("  password: correct-horse", "correct-horse"),
            ("//npm.example.invalid/:_authToken=abc-123", "abc-123"),
            ("3f9a1c07b2d84e65a1f0c9d3", "3f9a1c07b2d84e65a1f0c9d3"),
        ] {
            assert_eq!(secrets_in_settings(line), [expected], "{line}");
        }
    }

    #[test]
    fn ordinary_settings_are_none() {
        let file = "PORT=3000\nNODE_ENV=development\nDB_PASSWORD=postgres\nTOKEN_TTL=3600\nKEY=\n\
            A_KEY=$B_KEY\nB_KEY=${C}\nSSL_KEY=/etc/ssl/private/app.key\n\
            # SECRET=old-value-1\nAUTH_TOKEN_URL=https://example.invalid/token\nKEY_FILE=id.pem\n\
            DATABASE_URL=postgres://postgres:postgres@localhost/app\nNEXT_PUBLIC_KEY=pk_12345678";
        assert_eq!(secrets_in_settings(file), [""; 0]);
    }
}

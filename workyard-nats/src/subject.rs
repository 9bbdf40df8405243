//! The broker's rules for subjects and names.

use crate::error::Error;

/// Whether a subject matches a filter, in which `*` is one token and `>` is all that remain.
pub(crate) fn matches(filter: &str, subject: &str) -> bool {
    let mut tokens = subject.split('.');
    for wanted in filter.split('.') {
        match tokens.next() {
            Some(_) if wanted == ">" => return true,
            Some(token) if wanted == "*" || wanted == token => {}
            _ => return false,
        }
    }
    tokens.next().is_none()
}

/// `what` names the subject's purpose for the error.
pub(crate) fn check_publishable(what: &str, subject: &str) -> Result<(), Error> {
    let is_bad = |token: &str| matches!(token, "" | "*" | ">") || token.contains(is_blank);
    if subject.split('.').any(is_bad) {
        return Err(Error::Config(format!(
            "the {what} {subject:?} cannot be published to: use no wildcard, white space or empty token"
        )));
    }
    Ok(())
}

pub(crate) fn check_filter(filter: &str) -> Result<(), Error> {
    let is_bad = |token: &str| token.is_empty() || token.contains(is_blank);
    let tokens = filter.rsplit('.');
    if tokens.clone().any(is_bad) || tokens.skip(1).any(|token| token == ">") {
        return Err(Error::Config(format!(
            "{filter:?} is no subject: use no white space or empty token, and '>' only at the end"
        )));
    }
    Ok(())
}

/// `what` is "stream" or "consumer".
pub(crate) fn check_name(what: &str, name: &str) -> Result<(), Error> {
    if name.is_empty() || name.contains(is_blank) || name.contains(['.', '*', '>']) {
        return Err(Error::Config(format!(
            "{name:?} cannot name a {what}: a name is not empty, and has no white space, '.', '*' or '>'"
        )));
    }
    Ok(())
}

fn is_blank(letter: char) -> bool {
    letter.is_ascii_whitespace() || letter.is_ascii_control()
}

#[cfg(test)]
mod tests {
    use super::matches;

    #[test]
    fn filters_match_whole_tokens() {
        for filter in ["a.b", "a.*", "*.b", "a.>", ">"] {
            assert!(matches(filter, "a.b"), "{filter}");
        }
        for filter in ["a", "*", "a.bc", "a.b.*", "a.b.>", "b.>"] {
            assert!(!matches(filter, "a.b"), "{filter}");
        }
    }
}

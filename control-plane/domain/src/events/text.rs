//! Makes other people's words safe to show in a chat channel.

const MAX_CHARS: usize = 200;

/// Chat services read markup, mentions and addresses in any text, even between backticks. So what could be one is
/// replaced, or put in brackets.
pub fn quoted(text: &str) -> String {
    let mut safe = String::new();
    let mut chars = text.chars().take(MAX_CHARS).peekable();
    while let Some(c) = chars.next() {
        match c {
            '.' if chars.peek().is_some_and(|next| *next != ' ') => safe.push_str("[.]"),
            '@' => safe.push_str("[@]"),
            _ if c.is_alphanumeric() || "-_./ ,'%".contains(c) => safe.push(c),
            _ => safe.push('?'),
        }
    }
    format!("`{safe}`")
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_mention_link_or_markup_survives() {
        assert_eq!(
            super::quoted("`<!here> @all [a](http://b.example). *Now*"),
            "`???here? [@]all ?a??http?//b[.]example?. ?Now?`"
        );
    }
}

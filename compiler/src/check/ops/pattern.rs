//! Reading the pattern of a `rearrange`, such as `"b t (h d) -> b h t d"`.
//!
//! Each complaint continues the sentence "`rearrange` cannot use its pattern:".

/// The name that stands for any number of axes.
pub(super) const ELLIPSIS: &str = "...";

/// What stands for one axis of a tensor, or a bare `...` for several. `1` and `()` have no names.
pub(super) struct Group<'p> {
    pub names: Vec<&'p str>,
    pub is_bracketed: bool,
}

impl Group<'_> {
    pub fn is_ellipsis(&self) -> bool {
        !self.is_bracketed && self.names == [ELLIPSIS]
    }

    /// As a pattern has it.
    pub fn text(&self) -> String {
        match (self.names.join(" "), self.is_bracketed) {
            (names, true) => format!("({names})"),
            (names, _) if names.is_empty() => "1".into(),
            (name, _) => name,
        }
    }
}

pub(super) fn names<'p>(side: &[Group<'p>]) -> Vec<&'p str> {
    side.iter().flat_map(|group| group.names.iter().copied()).collect()
}

/// The axes of the argument, and those of the result.
pub(super) fn parse(pattern: &str) -> Result<[Vec<Group<'_>>; 2], String> {
    let [left, right] = pattern.split("->").collect::<Vec<_>>()[..] else {
        return Err("it needs one `->`, with the axes of the argument before it, and those of the result after it".into());
    };
    let sides = [side(left)?, side(right)?];
    if sides[0].iter().any(|group| group.is_bracketed && group.names.contains(&ELLIPSIS)) {
        return Err("`...` stands in brackets on the left, but an axis cannot be split into any number of them".into());
    }
    let [left, right] = sides.each_ref().map(|side| names(side));
    for (own, other, side, rule) in
        [(&left, &right, "left", "dropped"), (&right, &left, "right", "added")]
    {
        if let Some(at) = (0..own.len()).find(|&at| own[..at].contains(&own[at])) {
            return Err(format!("`{}` stands twice on the {side}", own[at]));
        }
        if let Some(name) = own.iter().find(|name| !other.contains(name)) {
            return Err(format!(
                "`{name}` stands only on the {side}, but no axis other than a `1` can be {rule}"
            ));
        }
    }
    Ok(sides)
}

fn side(text: &str) -> Result<Vec<Group<'_>>, String> {
    let (mut groups, mut is_open, mut rest) = (Vec::<Group>::new(), false, text.trim_start());
    while !rest.is_empty() {
        let (token, after) = rest.split_at(token_len(rest));
        match (token, is_open) {
            ("(", true) => return Err("it has brackets inside brackets".into()),
            (")", false) => return Err("it has a `)` without a `(`".into()),
            ("(", false) => groups.push(Group { names: Vec::new(), is_bracketed: true }),
            (")", true) => {}
            (_, true) => groups.last_mut().expect("an open group").names.extend(name(token)?),
            (_, false) => {
                groups.push(Group { names: Vec::from_iter(name(token)?), is_bracketed: false })
            }
        }
        is_open = token == "(" || (is_open && token != ")");
        rest = after.trim_start();
    }
    if is_open { Err("it has a `(` without a `)`".into()) } else { Ok(groups) }
}

fn is_in_name(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

/// The length of the word, the `...` or the one other character that begins the text.
fn token_len(text: &str) -> usize {
    match text.find(|letter| !is_in_name(letter)).unwrap_or(text.len()) {
        0 if text.starts_with(ELLIPSIS) => ELLIPSIS.len(),
        0 => text.chars().next().map_or(0, char::len_utf8),
        len => len,
    }
}

/// The name that a token is. A `1` has none.
fn name(token: &str) -> Result<Option<&str>, String> {
    match token {
        "1" => Ok(None),
        ELLIPSIS | "…" => Ok(Some(ELLIPSIS)),
        _ if token.starts_with(char::is_alphabetic) => Ok(Some(token)),
        _ if token.chars().all(char::is_numeric) => Err(format!(
            "its only number may be `1`, so give the `{token}` a name, and pass its size as in `n = {token}`"
        )),
        _ => Err(format!(
            "`{token}` is no name of an axis: a name begins with a letter, spaces separate them, and `...` stands for further axes"
        )),
    }
}

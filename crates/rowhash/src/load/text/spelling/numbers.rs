//! Numbers with either decimal mark, with their thousands grouped, with a currency's sign or an accountant's minus.

use crate::load::DecimalMark;

pub const CURRENCIES: [char; 5] = ['$', '€', '£', '¥', '₹'];

/// What a number's text shows besides its value. For a column, the most that any of its values shows.
#[derive(Clone, Copy, Default)]
pub struct Shape {
    pub whole_digits: usize,
    pub decimals: usize,
    pub has_exponent: bool,
    /// It says something that a number would not, as a postcode's leading zero or a telephone number's plus does.
    pub is_code: bool,
    /// Unless its column has decimals, it is more likely something else, as `(212)` and `10.100.200.255` are.
    pub is_dressed: bool,
    /// A bit for each of [`CURRENCIES`].
    pub currencies: u8,
}

impl Shape {
    #[inline(always)]
    pub fn widen(&mut self, other: Self) {
        self.whole_digits = self.whole_digits.max(other.whole_digits);
        self.decimals = self.decimals.max(other.decimals);
        self.has_exponent |= other.has_exponent;
        self.is_code |= other.is_code;
        self.is_dressed |= other.is_dressed;
        self.currencies |= other.currencies;
    }
}

/// Adds the number to `out` with a point and no grouping, if `text` is one under this mark.
pub fn rewrite(text: &str, mark: DecimalMark, out: &mut Vec<u8>) -> Option<Shape> {
    let (point, other) = if mark == DecimalMark::Point { ('.', ',') } else { (',', '.') };
    let mut shape = Shape::default();
    let text = without_currency(text, &mut shape);
    let accountants = text.strip_prefix('(').and_then(|it| it.strip_suffix(')')).or(text.strip_suffix('-'));
    let negated = text.strip_prefix(['-', '\u{2212}']).or(accountants);
    shape.is_dressed = accountants.is_some();
    let signed = negated.unwrap_or_else(|| text.strip_prefix('+').unwrap_or(text));
    let bare = without_currency(signed, &mut shape);
    shape.is_code = text.starts_with('+');

    let (mantissa, exponent) = bare.split_once(['e', 'E']).map_or((bare, None), |(a, b)| (a, Some(b)));
    let (whole, fraction) = mantissa.split_once(point).unwrap_or((mantissa, ""));
    let is_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    if !is_digits(fraction) || whole.len() + fraction.len() == 0 {
        return None;
    }
    if let Some(separator) = whole.chars().find(|c| !c.is_ascii_digit()) {
        let mut groups = whole.split(separator);
        let is_grouped = (separator == other || " \u{a0}\u{202f}\u{2009}'\u{2019}".contains(separator))
            && matches!(groups.next()?.as_bytes(), [b'1'..=b'9', more @ ..] if more.len() < 3)
            && groups.all(|group| group.len() == 3 && is_digits(group));
        is_grouped.then_some(())?;
        shape.is_dressed |= separator == ' ' || separator == '.';
    }
    if let Some(exponent) = exponent {
        let size = exponent.strip_prefix(['+', '-']).unwrap_or(exponent);
        (!size.is_empty() && is_digits(size)).then_some(())?;
        // 12E45 is more likely a code than a number. Programs write 1.2E46 or 1e+46.
        shape.is_code |= fraction.is_empty() && size.len() == exponent.len();
    }
    shape.is_code |= matches!(whole.as_bytes(), [b'0', _, ..]) || mantissa.ends_with(point);
    shape.whole_digits = whole.bytes().filter(u8::is_ascii_digit).count();
    (shape.decimals, shape.has_exponent) = (fraction.len(), exponent.is_some());

    out.extend(negated.map(|_| b'-'));
    out.extend(whole.bytes().filter(u8::is_ascii_digit));
    for (lead, digits) in [(b'.', fraction), (b'e', exponent.unwrap_or_default())] {
        out.extend((!digits.is_empty()).then_some(lead));
        out.extend_from_slice(digits.as_bytes());
    }
    Some(shape)
}

/// Takes one sign off either end, unless the number has had one.
fn without_currency<'a>(text: &'a str, shape: &mut Shape) -> &'a str {
    let stripped =
        |(bit, sign): (usize, char)| Some((bit, text.strip_prefix(sign).or(text.strip_suffix(sign))?));
    match CURRENCIES.into_iter().enumerate().find_map(stripped).filter(|_| shape.currencies == 0) {
        Some((bit, rest)) => {
            shape.currencies = 1 << bit;
            rest.trim()
        }
        None => text,
    }
}

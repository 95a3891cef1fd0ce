//! How each type of setting is read from text and written back. Spaces around a value never matter,
//! and letter case matters only in a thumbprint and in an interface's name.

use std::{fmt::Display, net::IpAddr};

use clap::ValueEnum;
use tracing::Level;

use super::{Account, AllowedAccount, Format, HostName, MAX_BUDGET, Steering, parse_vip};

pub(super) trait Value {
    /// Replaces the value or, for a list, adds to it.
    fn read(&mut self, text: &str) -> Result<(), String>;
    /// `None` if there is nothing to write.
    fn write(&self) -> Option<String>;
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "{0:?} is not an interface's name: 1 to 15 bytes, without spaces, control characters, commas, / or :"
)]
pub struct BadInterface(String);

pub fn parse_interface(text: &str) -> Result<String, BadInterface> {
    let name = text.trim();
    let is_forbidden = |c: char| c.is_control() || c.is_whitespace() || ",/:".contains(c);
    if !(1..=15).contains(&name.len()) || name.contains(is_forbidden) {
        return Err(BadInterface(text.to_owned()));
    }
    Ok(name.to_owned())
}

pub fn parse_port(text: &str) -> Result<u16, String> {
    number(text, u16::MAX.into()).map(|port| port as u16)
}

pub fn parse_choice<T: ValueEnum>(text: &str) -> Result<T, String> {
    T::from_str(text.trim(), true).map_err(|_| {
        let names: Vec<_> = T::value_variants().iter().filter_map(choice_name).collect();
        format!("choose one of {}", names.join(", "))
    })
}

pub(super) fn parse_switch(text: &str) -> Result<bool, String> {
    match text.trim().to_ascii_lowercase().as_str() {
        "on" | "true" | "yes" | "1" => Ok(true),
        "off" | "false" | "no" | "0" => Ok(false),
        _ => Err("choose on or off".to_owned()),
    }
}

fn number(text: &str, largest: u32) -> Result<u32, String> {
    let number = text.trim().parse().ok().filter(|number| (1..=largest).contains(number));
    number.ok_or_else(|| format!("give a whole number from 1 to {largest}"))
}

fn choice_name(choice: &impl ValueEnum) -> Option<String> {
    Some(choice.to_possible_value()?.get_name().to_owned())
}

/// Adds the items of `text`, which commas or spaces separate. An item that is repeated counts once.
fn extend<T: PartialEq, E: Display>(
    list: &mut Vec<T>,
    text: &str,
    parse: fn(&str) -> Result<T, E>,
) -> Result<(), String> {
    let words = text.split(|c: char| c == ',' || c.is_whitespace());
    for word in words.filter(|word| !word.is_empty()) {
        let item = parse(word).map_err(|error| error.to_string())?;
        if !list.contains(&item) {
            list.push(item);
        }
    }
    Ok(())
}

/// Makes a type a [`Value`], given how one is parsed and how it is written.
macro_rules! value {
    (Vec<$item:ty>, $parse:expr) => {
        impl Value for Vec<$item> {
            fn read(&mut self, text: &str) -> Result<(), String> {
                extend(self, text, $parse)
            }

            fn write(&self) -> Option<String> {
                self.iter().map(ToString::to_string).reduce(|list, item| list + "," + &item)
            }
        }
    };
    ($type:ty, $parse:expr, $write:expr) => {
        impl Value for $type {
            fn read(&mut self, text: &str) -> Result<(), String> {
                *self = $parse(text.trim()).map_err(|error| error.to_string())?;
                Ok(())
            }

            fn write(&self) -> Option<String> {
                $write(self)
            }
        }
    };
}

value!(Vec<IpAddr>, parse_vip);
value!(Vec<HostName>, str::parse);
value!(Vec<AllowedAccount>, str::parse);
value!(Vec<String>, parse_interface);
value!(u16, parse_port, |port: &u16| Some(port.to_string()));
value!(u32, |text| number(text, MAX_BUDGET), |budget: &u32| Some(budget.to_string()));
value!(bool, parse_switch, |&is_on| Some(if is_on { "on" } else { "off" }.to_owned()));
value!(Steering, parse_choice::<Steering>, choice_name);
value!(Format, parse_choice::<Format>, choice_name);
value!(Level, str::parse::<Level>, |level: &Level| Some(level.as_str().to_ascii_lowercase()));
value!(Option<Account>, |text| str::parse::<Account>(text).map(Some), |account: &Self| {
    account.as_ref().map(Account::to_string)
});

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_interface_name_is_one_short_word() {
        assert_eq!(parse_interface(" Bond0.100\n").as_deref(), Ok("Bond0.100"));
        for text in ["", "a\u{7}b", "a b", "a,b", "a/b", "eth0:1", "ééééééééé"] {
            assert_eq!(parse_interface(text), Err(BadInterface(text.to_owned())));
        }
    }
}

//! ACME in the lab: pebble as the CA, with lego and a small client of our own to order from it.

mod account;
mod ca;
pub(crate) mod client;
mod https;
mod key;

pub(crate) use self::key::Key;
pub use self::{account::Account, ca::Ca};

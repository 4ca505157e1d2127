//! What every form of the report shows, already in words. No string here holds a control character.

mod failure;
mod fold;
mod keys;
mod needs;
mod place;
mod requests;
mod settings;
mod subject;

pub(super) use failure::{Call, FailureView, Row};
pub(super) use needs::needs;
pub(super) use requests::Sent;
pub(super) use subject::{SubjectView, summary};

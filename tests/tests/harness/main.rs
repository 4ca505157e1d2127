//! The harness through its public API: on the production subjects, and on stores that misbehave.

mod algorithms;
mod campaigns;
mod corpus;
mod exhaustive;
mod faults_apart;
mod hints;
mod kit;
mod layers;
mod passes;
mod safeguards;
mod scenario_files;
mod suites;
mod support;
mod verdicts;
mod zoo;

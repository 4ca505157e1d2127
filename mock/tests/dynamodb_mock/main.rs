//! The DynamoDB mock, through its public API.

mod differential;
mod faults;
mod faults_file;
mod gate;
mod names;
mod operations;
mod peers;
mod requests;
mod rules;
mod second_opinion;
mod server;
mod settings;
mod sizes;
mod support;
mod tables;
mod throttled_transactions;
mod ttl;

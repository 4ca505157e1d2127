//! `mock`.

use std::sync::mpsc;

use ratetwin_mock::dynamodb::{DynamoDb, FaultsFile};

use crate::arguments::Mock;
use crate::output::to_stdout;

/// Serves until Ctrl-C or a termination signal.
pub(crate) fn serve(arguments: &Mock) -> Result<(), String> {
    let faults =
        arguments.faults.as_ref().map(FaultsFile::read).transpose().map_err(|error| error.to_string())?;
    let port = arguments.port;
    let server = DynamoDb::with_faults(faults.unwrap_or_default())
        .serve(port)
        .map_err(|error| format!("cannot listen on 127.0.0.1:{port}: {error}"))?;

    let (signal, signalled) = mpsc::channel();
    ctrlc::set_handler(move || signal.send(()).unwrap_or_default())
        .map_err(|error| format!("cannot handle Ctrl-C: {error}"))?;
    to_stdout(format!("{}\n", server.url()).as_bytes())?;
    signalled.recv().map_err(|error| error.to_string())
}

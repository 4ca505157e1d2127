//! How users run each release. A release's folder is never edited: if it fails, mend the code.

mod v0_1_0;

//! What a subject may offer beyond plain hits.

macro_rules! abilities {
    ($($(#[$doc:meta])* $ability:ident $name:literal,)*) => {
        /// Something optional that a subject can do.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Ability { $($(#[$doc])* $ability,)* }

        impl Ability {
            /// Every ability.
            pub const ALL: &[Self] = &[$(Self::$ability,)*];

            /// The name that the adapter protocol and reports use.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$ability => $name,)* }
            }
        }
    };
}

abilities! {
    /// It reports how many entries it holds.
    Size "size",
    /// It reads a count without changing it.
    Peek "peek",
    /// It takes one hit back.
    Refund "refund",
    /// It drops one key.
    Forget "forget",
    /// It drops every key.
    Reset "reset",
    /// A hit can count as several.
    Cost "cost",
    /// Its calls can overlap.
    Burst "burst",
    /// Several instances share their counts.
    Clients "clients",
    /// It decides over several windows, in place of counting in one.
    Policy "policy",
    /// Its peeks, refunds and forgets can overlap too, with each other and with hits.
    Overlap "overlap",
    /// Its bucket's size can differ from its limit.
    BucketSize "bucket_size",
    /// A refusal bars its key for a time.
    Block "block",
}

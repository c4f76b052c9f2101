//! Random work from several processes, killed at random moments, against a model of what must survive.

//! Services that call others: async methods, deadlines, and shared clients that reconnect.

mod deadlines;
mod desk;
mod methods;
mod reconnecting;
mod sharing;

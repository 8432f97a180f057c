// Package e2e tests the real binary as a user runs it.
//
// The tests share one set of servers, and each is a tenant of them, with its own database, task queue
// and processes. These variables change what they run against:
//
//	KALENDS_TEST_BINARY    a built kalends, in place of a fresh build
//	KALENDS_PG_BIN         another version of PostgreSQL
//	KALENDS_TEST_CLUSTER   if set, each tenant is two servers and three workers, on the temporal CLI's
//	                       server, with Redis, and through PgBouncer in transaction mode
package e2e

-- Read by sqlc alone. In a database, the query CreateSchemas makes these before the first migration.
CREATE SCHEMA kalends;
CREATE SCHEMA rollups;

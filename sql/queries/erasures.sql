-- name: AskErasure :one
INSERT INTO kalends.erasures (archive_ids, entities) VALUES ($1, $2) RETURNING id;

-- name: GetErasure :one
SELECT * FROM kalends.erasures WHERE id = @id;

-- name: BeginErasure :exec
UPDATE kalends.erasures SET begun = true WHERE id = @id;

-- name: ForgetErasure :exec
DELETE FROM kalends.erasures WHERE id = @id AND begun = @begun;

-- name: TrimEarlierErasures :exec
-- Takes the keys of an erasure that is through out of the earlier requests whose archives it has covered.
WITH rests AS (
    SELECT e.id, ARRAY(SELECT k FROM unnest(e.entities) WITH ORDINALITY AS u (k, n) WHERE k NOT IN (SELECT unnest(done.entities)) ORDER BY n) AS entities
    FROM kalends.erasures e JOIN kalends.erasures done ON done.id = @id::bigint AND e.id < done.id AND (done.archive_ids IS NULL OR e.archive_ids <@ done.archive_ids)
), emptied AS (
    DELETE FROM kalends.erasures e USING rests WHERE e.id = rests.id AND rests.entities = '{}'
)
UPDATE kalends.erasures e SET entities = rests.entities FROM rests WHERE e.id = rests.id AND rests.entities <> '{}';

-- name: ListBegunErasures :many
-- One that no worker has taken up within a day is forgotten.
WITH stale AS (DELETE FROM kalends.erasures WHERE NOT begun AND asked_at < now() - interval '1 day')
SELECT id FROM kalends.erasures WHERE begun ORDER BY id;

-- name: ListColdFilesOfRoots :many
SELECT sqlc.embed(f), EXISTS (SELECT FROM kalends.archives a WHERE a.id = f.archive_id AND a.deleted_at IS NULL) AS live
FROM kalends.cold_files f WHERE @root_ids::bigint[] IS NULL OR f.root_ids && @root_ids::bigint[] ORDER BY f.id;

-- name: ListRecordedEntities :many
-- Those of some entities that an archive has labels, an exchange or a horizon of.
SELECT l.entity FROM kalends.labels l WHERE l.archive_id = @archive_id AND l.entity = ANY (@entities::text[])
UNION SELECT x.entity FROM kalends.exchanges x WHERE x.archive_id = @archive_id AND x.entity = ANY (@entities::text[])
UNION SELECT h.entity FROM kalends.horizons h WHERE h.archive_id = @archive_id AND h.entity = ANY (@entities::text[]);

-- name: ForgetEntities :exec
-- All that stands beside their rows. The new revision makes each process store their labels again if they return.
WITH l AS (DELETE FROM kalends.labels WHERE labels.archive_id = ANY (@ids::bigint[]) AND labels.entity = ANY (@entities::text[])),
     h AS (DELETE FROM kalends.horizons WHERE horizons.archive_id = ANY (@ids::bigint[]) AND horizons.entity = ANY (@entities::text[])),
     t AS (DELETE FROM kalends.table_anchors WHERE table_anchors.rollup_id = ANY (@ids::bigint[]) AND table_anchors.entity = ANY (@entities::text[])),
     x AS (DELETE FROM kalends.exchanges WHERE exchanges.archive_id = ANY (@ids::bigint[]) AND exchanges.entity = ANY (@entities::text[])),
     m AS (DELETE FROM kalends.missing WHERE missing.archive_id = ANY (@ids::bigint[]) AND missing.entity = ANY (@entities::text[]))
UPDATE kalends.archives SET cut_commit = last_commit, revision = revision + 1 WHERE id = ANY (@ids::bigint[]);

-- name: SetChangedEntities :batchexec
UPDATE kalends.changes SET entities = @entities WHERE id = @id;

-- name: AbandonUploadsOf :exec
-- Those that may have staged rows of some entities.
WITH ended AS (
    DELETE FROM kalends.uploads u WHERE u.id IN (
        SELECT s.upload_id FROM kalends.segments s, unnest(@entities::text[]) e
        WHERE s.upload_id IS NOT NULL AND s.archive_id = ANY (@ids::bigint[])
          AND e COLLATE "C" BETWEEN s.first_entity AND s.last_entity AND coalesce(e = ANY (s.entities), true))
    RETURNING u.id)
DELETE FROM kalends.segments WHERE upload_id IN (SELECT id FROM ended);

-- name: ScrubErrors :exec
-- An error names an entity in quotes.
WITH runs AS (
    UPDATE kalends.runs SET error = '(an error that named an erased entity)'
    WHERE error <> '' AND EXISTS (SELECT FROM unnest(@quoted::text[]) key WHERE strpos(error, key) > 0))
UPDATE kalends.rollups SET last_error = '(an error that named an erased entity)'
WHERE last_error <> '' AND EXISTS (SELECT FROM unnest(@quoted::text[]) key WHERE strpos(last_error, key) > 0);

-- name: KeepsFolders :one
-- The first database to ask becomes their keeper.
WITH first AS (INSERT INTO kalends.folder_keeper (installation) VALUES (@installation) ON CONFLICT DO NOTHING)
SELECT NOT EXISTS (SELECT FROM kalends.folder_keeper k WHERE k.installation <> @installation);

-- name: AdoptFolders :exec
UPDATE kalends.folder_keeper SET installation = @installation;

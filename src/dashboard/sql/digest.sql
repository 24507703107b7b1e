-- The hash of a script or a style $1, as a content security policy has it.
SELECT 'sha256-' || encode(sha256(convert_to($1, 'UTF8')), 'base64') AS digest

-- Each pull of the kill switch is a row of campaigns, with its id as the name. No campaign's name begins with a digit.
UPDATE campaigns SET name = CAST(seq AS TEXT) WHERE name = 'kill_switch';

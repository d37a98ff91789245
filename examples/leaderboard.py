"""A game leaderboard through boto3: players, each player's scores, and a game's top scores.

Install as the README says and start `statordb serve`, then:

    python examples/leaderboard.py [--endpoint-url http://127.0.0.1:8000]

One table holds both kinds of item, so a player and their scores share a partition:

    player   entry            game      score   name
    ada      profile                            Ada Lovelace
    ada      score#meteors    meteors   9100
    ada      score#pong       pong      21

A global index on (game, score) ranks each game. Profiles have neither, so they stay out of it.
"""

import argparse
from typing import Any

import boto3
from boto3.dynamodb.conditions import Attr, Key

Item = dict[str, Any]

TABLE_NAME = "leaderboard-example"
RANKING_INDEX = "by-game"

PLAYERS = {"ada": "Ada Lovelace", "alan": "Alan Turing", "grace": "Grace Hopper"}
GAMES_PLAYED = [
    ("ada", "meteors", 7200),
    ("alan", "meteors", 860),
    ("grace", "meteors", 12500),
    ("ada", "meteors", 9100),
    ("ada", "meteors", 300),
    ("ada", "pong", 21),
    ("alan", "pong", 17),
]


class Leaderboard:
    def __init__(self, table: Any) -> None:
        self._table = table

    def add_player(self, player: str, name: str) -> None:
        self._table.put_item(Item={"player": player, "entry": "profile", "name": name})

    def name_of(self, player: str) -> str:
        profile = self._table.get_item(Key={"player": player, "entry": "profile"})["Item"]
        return str(profile["name"])

    def record(self, player: str, game: str, score: int) -> bool:
        """Keep `score` if it is the player's best, and say whether it was.

        The database makes the comparison, so two games that end together cannot lose the better.
        """
        try:
            self._table.put_item(
                Item={"player": player, "entry": f"score#{game}", "game": game, "score": score},
                ConditionExpression=Attr("score").not_exists() | Attr("score").lt(score),
            )
        except self._table.meta.client.exceptions.ConditionalCheckFailedException:
            return False
        return True

    def scores_of(self, player: str) -> list[Item]:
        page = self._table.query(
            KeyConditionExpression=Key("player").eq(player) & Key("entry").begins_with("score#")
        )
        return list(page["Items"])

    def top_scores(self, game: str, count: int) -> list[Item]:
        page = self._table.query(
            IndexName=RANKING_INDEX,
            KeyConditionExpression=Key("game").eq(game),
            ScanIndexForward=False,
            Limit=count,
        )
        return list(page["Items"])


def create_table(dynamodb: Any) -> Any:
    table = dynamodb.create_table(
        TableName=TABLE_NAME,
        BillingMode="PAY_PER_REQUEST",
        AttributeDefinitions=[
            {"AttributeName": "player", "AttributeType": "S"},
            {"AttributeName": "entry", "AttributeType": "S"},
            {"AttributeName": "game", "AttributeType": "S"},
            {"AttributeName": "score", "AttributeType": "N"},
        ],
        KeySchema=[
            {"AttributeName": "player", "KeyType": "HASH"},
            {"AttributeName": "entry", "KeyType": "RANGE"},
        ],
        GlobalSecondaryIndexes=[
            {
                "IndexName": RANKING_INDEX,
                "KeySchema": [
                    {"AttributeName": "game", "KeyType": "HASH"},
                    {"AttributeName": "score", "KeyType": "RANGE"},
                ],
                "Projection": {"ProjectionType": "KEYS_ONLY"},
            }
        ],
    )
    table.wait_until_exists()
    return table


def play(board: Leaderboard) -> None:
    for player, name in PLAYERS.items():
        board.add_player(player, name)
    for player, game, score in GAMES_PLAYED:
        if not board.record(player, game, score):
            print(f"{board.name_of(player)} has done better than {score} at {game}.")

    print(f"\nScores of {board.name_of('ada')}:")
    for entry in board.scores_of("ada"):
        print(f"  {entry['game']}: {entry['score']}")

    print("\nTop scores at meteors:")
    for rank, entry in enumerate(board.top_scores("meteors", count=2), start=1):
        print(f"  {rank}. {board.name_of(entry['player'])}: {entry['score']}")


def main() -> None:
    parser = argparse.ArgumentParser(description="A game leaderboard on StatorDB.")
    parser.add_argument("--endpoint-url", default="http://127.0.0.1:8000")
    # boto3 insists on keys, though a local server asks for none.
    dynamodb = boto3.resource(
        "dynamodb",
        endpoint_url=parser.parse_args().endpoint_url,
        region_name="us-east-1",
        aws_access_key_id="local",
        aws_secret_access_key="local",
    )
    table = create_table(dynamodb)
    try:
        play(Leaderboard(table))
    finally:
        table.delete()


if __name__ == "__main__":
    main()

"""What `generate` gives, one sentence at a time."""

import torch


def generated(model, tokenizer, text, /, **options):
    """[(tokens, score)] for each returned sequence."""
    inputs = tokenizer(text, return_tensors="pt", return_token_type_ids=False)
    output = model.generate(**inputs, **options, return_dict_in_generate=True, output_scores=True)
    ends = torch.tensor(options.get("eos_token_id", model.generation_config.eos_token_id))
    results = []
    for row, tokens in enumerate(output.sequences):
        stops = torch.isin(tokens[1:], ends).nonzero()
        tokens = tokens[: int(stops[0]) + 2] if len(stops) else tokens
        if getattr(output, "sequences_scores", None) is not None:
            score = output.sequences_scores[row]
        else:
            steps = model.compute_transition_scores(
                output.sequences, output.scores, normalize_logits=True
            )
            score = steps[row, : len(tokens) - 1].mean()
        results.append((tokens.tolist(), float(score)))
    return results


def generated_text(model, tokenizer, text, **options):
    [(tokens, _)] = generated(model, tokenizer, text, **options)
    return tokenizer.decode(tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False)


def tokens_of(results):
    return [next(iter(record.values())).tolist() for record in results]


def texts_of(results):
    return [next(iter(record.values())) for record in results]


def assert_matches_generate(pipe, model, texts, **options):
    results = pipe(texts, return_tensors=True, return_scores=True, **options)
    for text, found in zip(texts, results, strict=True):
        found = found if isinstance(found, list) else [found]
        expected = generated(model, pipe.tokenizer, text, **options)
        for record, (tokens, score) in zip(found, expected, strict=True):
            assert record["generated_token_ids"].tolist()[: len(tokens)] == tokens, options
            assert abs(record["score"] - score) <= 2e-4 * max(1, abs(score)), options
    if options.get("num_beams") == 1:  # Without scores, greedy search takes a shorter way.
        assert tokens_of(pipe(texts, return_tensors=True, **options)) == [
            record["generated_token_ids"].tolist() for record in results
        ], options

"""The same trial through the `openai` package."""

from openai import AsyncOpenAI

client = AsyncOpenAI(max_retries=0)


async def trial(config, case, repetition, seed):
    message = {"role": "user", "content": f"{config['prompt']} {case['question']}"}
    reply = await client.chat.completions.create(model="gpt-4o-mini", messages=[message])
    return {
        "success": reply.choices[0].message.content == case["answer"],
        "input_tokens": reply.usage.prompt_tokens,
        "output_tokens": reply.usage.completion_tokens,
    }
